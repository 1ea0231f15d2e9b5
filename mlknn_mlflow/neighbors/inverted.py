"""Search sparse rows in float64 through an inverted index.

A query visits only the rows that share a feature with it. Columns that are mostly filled, such
as numbers beside text, are kept dense: that is faster, and a huge offset in them costs no digits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.neighbors.distances import (
    COSINE,
    distance_from_total,
    inverse_lengths,
    measure_rows,
    overlap,
    term,
)
from mlknn_mlflow.neighbors.graph import Graph, blank_graph, graph_part, insert_neighbor, outranks
from mlknn_mlflow.neighbors.selection import (
    CODE_PRECISION,
    INDEX_MASK,
    encode,
    move_smallest_first,
    value_of,
)
from mlknn_mlflow.threads import run_in_blocks

_DENSE_COLUMN_FILL = 0.5
# A total that is this much smaller than the rows' sizes is summed again, term by term.
_CANCELLATION = 1 / 64
_ROUNDING = 1e-9  # This is far above the error of any estimate, relative to the query's size.
_SECONDS_PER_ENTRY = 5e-10


class _Lines(NamedTuple):
    """A compressed matrix by rows or by columns, with sorted positions and no duplicates."""

    starts: np.ndarray
    positions: np.ndarray  # Unsigned positions save Numba its check for negative indices.
    values: np.ndarray


class _Rows(NamedTuple):
    lines: _Lines
    sizes: np.ndarray  # The sizes leave out the dense columns, except for cosine.
    inverse_lengths: np.ndarray


class _Columns(NamedTuple):
    postings: _Lines  # The postings of the dense columns are empty.
    dense_features: np.ndarray
    dense_values: np.ndarray  # The shape is (n_dense_features, n_rows).


class _Scratch(NamedTuple):
    totals: np.ndarray  # There is one total for each row.
    minima: np.ndarray  # There is one minimum for each group of rows.
    codes: np.ndarray


class InvertedSearch:
    def __init__(self, rows: Any, kind: int) -> None:
        lines = _as_lines(rows)
        n_rows, n_features = rows.shape
        filled = np.bincount(lines.positions, minlength=n_features)
        self._kind = kind
        self._is_dense = filled >= _DENSE_COLUMN_FILL * n_rows
        self._rows = self._measure(lines)
        self._columns = _transpose(lines, self._is_dense)
        self._entries_per_query = n_rows + float(np.square(filled, dtype=float).sum()) / n_rows

    def query(self, queries: Any, k: int) -> Graph:
        return self._search(self._measure(_as_lines(queries)), k, skip_self=False)

    def leave_one_out(self, k: int) -> Graph:
        return self._search(self._rows, k, skip_self=True)

    def as_queries(self, which: np.ndarray) -> sparse.csr_array:
        return _as_csr(self._rows.lines, len(self._is_dense))[which]

    def _measure(self, lines: _Lines) -> _Rows:
        values = lines.values
        if self._kind != COSINE:
            values = np.where(self._is_dense[lines.positions], 0.0, values)
        sizes = measure_rows(self._kind, values, lines.starts)
        return _Rows(lines, sizes, inverse_lengths(sizes))

    def _search(self, queries: _Rows, k: int, skip_self: bool) -> Graph:
        n_rows = len(self._rows.sizes)
        graph = blank_graph(len(queries.sizes), k)
        # This size balances the cost of choosing among the groups with that of reading k of them.
        n_groups = min(n_rows, 32 * math.ceil(math.sqrt(n_rows * k) / 32 + 1))

        def search(block: slice) -> None:
            scratch = _Scratch(np.empty(n_rows), np.empty(n_groups), np.empty(n_groups, np.int64))
            index, part = (self._kind, self._rows, self._columns), graph_part(graph, block)
            _search_block(*index, queries, block.start, skip_self, scratch, part)

        seconds = (self._entries_per_query + 100 * k) * _SECONDS_PER_ENTRY
        run_in_blocks(search, len(queries.sizes), seconds)
        return graph


def _as_lines(matrix: Any) -> _Lines:
    if sparse.issparse(matrix):
        starts, positions, values = matrix.indptr, matrix.indices, matrix.data
    else:
        cells = np.flatnonzero(matrix != 0)
        rows, positions = np.divmod(cells, matrix.shape[1])
        starts, values = rows.searchsorted(np.arange(len(matrix) + 1)), matrix[rows, positions]
    return _Lines(starts.astype(np.int64), positions.astype(np.uint32), values.astype(np.float64))


def _as_csr(lines: _Lines, n_features: int) -> sparse.csr_array:
    shape = len(lines.starts) - 1, n_features
    return sparse.csr_array((lines.values, lines.positions, lines.starts), shape)


def _transpose(lines: _Lines, is_dense: np.ndarray) -> _Columns:
    columns = _as_csr(lines, len(is_dense)).tocsc()
    dense_features = np.flatnonzero(is_dense)
    dense_values = np.ascontiguousarray(columns[:, dense_features].toarray().T)
    columns.data[np.repeat(is_dense, np.diff(columns.indptr))] = 0.0
    columns.eliminate_zeros()
    return _Columns(_as_lines(columns), dense_features, dense_values)


@kernel
def _search_block(
    kind: int,
    rows: _Rows,
    columns: _Columns,
    queries: _Rows,
    first: int,
    skip_self: bool,
    scratch: _Scratch,
    graph: Graph,
) -> None:
    totals, minima, codes = scratch
    k = graph.indices.shape[1]
    for i in range(first, first + len(graph.indices)):
        features, values = _line(queries.lines, i)
        size, inverse_length = queries.sizes[i], queries.inverse_lengths[i]
        _start_totals(kind, features, values, rows.sizes, columns, totals)
        _add_overlaps(kind, features, values, columns.postings, totals)
        query_row = i if skip_self else -1
        if skip_self:
            totals[query_row] = np.nan  # NaN is never the minimum of its group.
        _find_group_minima(kind, totals, rows.inverse_lengths, size, inverse_length, minima)
        reach, n_chosen = _choose_groups(minima, codes, k, 1.0 if kind == COSINE else size)

        distances, indices = graph.distances[i - first], graph.indices[i - first]
        n_offered = 0
        for code in codes[:n_chosen]:
            for row in range(code & INDEX_MASK, len(totals), len(minima)):
                total, row_inverse = totals[row], rows.inverse_lengths[row]
                if (
                    _estimate(kind, total, size, inverse_length, row_inverse) > reach
                    or row == query_row
                ):
                    continue
                if outranks(0.0, row, distances[-1], indices[-1]):
                    distance = _distance(kind, total, features, values, size, rows, row)
                    insert_neighbor(distances, indices, n_offered, distance, row)
                    n_offered += 1


@step(forceinline=True)
def _line(lines: _Lines, i: int) -> tuple[np.ndarray, np.ndarray]:
    start, stop = lines.starts[i], lines.starts[i + 1]
    return lines.positions[start:stop], lines.values[start:stop]


@step
def _start_totals(
    kind: int,
    features: np.ndarray,
    values: np.ndarray,
    sizes: np.ndarray,
    columns: _Columns,
    totals: np.ndarray,
) -> None:
    """Set the totals as if the query had nothing outside the dense columns."""
    for row in range(len(totals)):
        totals[row] = 0.0 if kind == COSINE else sizes[row]
    entry = 0
    for slot, feature in enumerate(columns.dense_features):
        while entry < len(features) and features[entry] < feature:
            entry += 1
        value = values[entry] if entry < len(features) and features[entry] == feature else 0.0
        column = columns.dense_values[slot]
        for row in range(len(totals)):
            totals[row] += term(kind, value, column[row])


@step
def _add_overlaps(
    kind: int, features: np.ndarray, values: np.ndarray, postings: _Lines, totals: np.ndarray
) -> None:
    for entry in range(len(features)):
        value = values[entry]
        rows, row_values = _line(postings, np.int64(features[entry]))
        for posting in range(len(rows)):
            totals[rows[posting]] += overlap(kind, value, row_values[posting])


@step
def _estimate(kind: int, total: float, size: float, inverse: float, row_inverse: float) -> float:
    """Return an estimate that is cheap to compute and orders the rows as their distances do."""
    return 1.0 - total * inverse * row_inverse if kind == COSINE else total + size


@step
def _find_group_minima(
    kind: int,
    totals: np.ndarray,
    row_inverses: np.ndarray,
    size: float,
    inverse: float,
    minima: np.ndarray,
) -> None:
    """Find the lowest estimate in each group. Row r is in group r modulo the number of groups."""
    for group in range(len(minima)):
        minima[group] = np.inf
    for start in range(0, len(totals), len(minima)):
        stretch, inverses = totals[start : start + len(minima)], row_inverses[start:]
        for group in range(len(stretch)):
            estimate = _estimate(kind, stretch[group], size, inverse, inverses[group])
            lowest = minima[group]
            minima[group] = estimate if estimate < lowest else lowest


@step
def _choose_groups(minima: np.ndarray, codes: np.ndarray, k: int, size: float) -> tuple[float, int]:
    """Return the highest estimate a neighbour can have, and how many groups may hold one.

    k groups have a row at or below the k-th lowest minimum, so no neighbour lies above it.
    The chosen groups are left at the front of ``codes``.
    """
    for group in range(len(minima)):
        codes[group] = encode(max(minima[group], 0.0), group)
    kth = value_of(move_smallest_first(codes, k))
    reach = kth * (1.0 + 2.0 * CODE_PRECISION) + _ROUNDING * size + 1e-300
    n_chosen = k
    for code in codes[k:]:
        if value_of(code) <= reach:
            codes[n_chosen] = code
            n_chosen += 1
    return reach, n_chosen


@step(forceinline=True)
def _distance(
    kind: int,
    total: float,
    features: np.ndarray,
    values: np.ndarray,
    size: float,
    rows: _Rows,
    row: int,
) -> float:
    if kind != COSINE:
        total += size
        if not _CANCELLATION * (size + rows.sizes[row]) <= total < np.inf:
            row_features, row_values = _line(rows.lines, row)
            total = _sum_terms(kind, features, values, row_features, row_values)
    return distance_from_total(kind, total, size, rows.sizes[row])


@step
def _sum_terms(
    kind: int, a_features: np.ndarray, a: np.ndarray, b_features: np.ndarray, b: np.ndarray
) -> float:
    total, i, j = 0.0, 0, 0
    while i < len(a) or j < len(b):
        in_a = j == len(b) or (i < len(a) and a_features[i] <= b_features[j])
        in_b = i == len(a) or (j < len(b) and b_features[j] <= a_features[i])
        total += term(kind, a[i] if in_a else 0.0, b[j] if in_b else 0.0)
        i += in_a
        j += in_b
    return total
