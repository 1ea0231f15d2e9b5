"""The LLVM code of the dense search, against a twin in plain Numba."""

import numba
import numpy as np
import pytest

from mlknn_mlflow.neighbors.patch import PANEL, PATCH, bound_patch, lowest_bit


@numba.njit
def plain_bound_patch(uses_minimum, n_features, arrays):
    queries, query_biases, query_limits, rows, row_biases, row_limits, bounds, hits = arrays
    for query in range(PATCH):
        hits[query] = 0
        for row in range(PANEL):
            total = 0.0
            for feature in range(n_features):
                a, b = queries[feature, query], rows[feature, row]
                total += min(a, b) if uses_minimum else a * b
            bound = bounds[query, row] = max(query_biases[query] + row_biases[row] - 2 * total, 0)
            hits[query] |= (bound < query_limits[query]) << row
            hits[query] |= (bound < row_limits[row]) << (PANEL + row)
    return hits.any()


@numba.njit
def vector_bound_patch(uses_minimum, n_features, arrays):
    return bound_patch(uses_minimum, n_features, arrays)


@pytest.mark.parametrize("uses_minimum", [False, True])
@pytest.mark.parametrize("n_features", [0, 1, 7, 100])
@pytest.mark.parametrize("highest_limit", [1, 60])
def test_the_patch_equals_its_twin(uses_minimum, n_features, highest_limit):
    random = np.random.default_rng(n_features)

    def side():  # small whole numbers, whose sums are exact in any order
        panel = random.integers(-3, 4, (n_features, PANEL))
        parts = panel, random.integers(30, size=PANEL), random.integers(highest_limit, size=PANEL)
        return [part.astype(np.float32) for part in parts]

    inputs, results = [*side(), *side()], []
    for function in (plain_bound_patch, vector_bound_patch):
        bounds, hits = np.empty((PATCH, PANEL), np.float32), np.empty(PATCH, np.int64)
        is_hit = function(uses_minimum, n_features, (*inputs, bounds, hits))
        results.append((is_hit, bounds.tolist(), hits.tolist()))
    assert results[0] == results[1]
    assert results[0][0] == (highest_limit > 1) or n_features == 100


def test_the_lowest_bit():
    compiled = numba.njit(lambda bits: lowest_bit(bits))
    assert [compiled(bits) for bits in (1, 12, -(2**63))] == [0, 2, 63]
