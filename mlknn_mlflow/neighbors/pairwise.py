"""Compute all Manhattan distances to a moderate number of rows, for kernel methods."""

from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel

_STRIP = 256  # The running sums of so many rows stay in the fastest cache.


class ManhattanTable:
    """Manhattan distances to fixed rows. They are summed in column order, so batches agree."""

    def __init__(self, rows: Any) -> None:
        self._columns = rows.tocsc() if sparse.issparse(rows) else np.ascontiguousarray(rows.T)
        self._lengths = _lengths(rows)

    def distances(self, queries: Any) -> np.ndarray:
        """Return all distances. `queries` must be a CSR matrix exactly if the rows are one."""
        if not sparse.issparse(queries):
            distances = np.zeros((len(queries), len(self._lengths)))
            _add_dense(np.ascontiguousarray(queries), self._columns, distances)
            return distances
        distances = _lengths(queries)[:, None] + self._lengths
        _subtract_overlaps(*_parts(queries), *_parts(self._columns), distances)
        return np.maximum(distances, 0, out=distances)


def _lengths(rows: Any) -> np.ndarray:
    return np.asarray(abs(rows).sum(axis=1)).ravel()


def _parts(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr, matrix.indices, matrix.data


@kernel
def _add_dense(queries: np.ndarray, columns: np.ndarray, distances: np.ndarray) -> None:
    width = len(columns)
    for start in range(0, distances.shape[1], _STRIP):
        stop = start + _STRIP
        for query in range(len(queries)):
            sums = distances[query, start:stop]
            # Four columns at a time need fewer loads and stores.
            for column in range(0, width - 3, 4):
                a, b = columns[column, start:stop], columns[column + 1, start:stop]
                c, d = columns[column + 2, start:stop], columns[column + 3, start:stop]
                p, q = queries[query, column], queries[query, column + 1]
                r, s = queries[query, column + 2], queries[query, column + 3]
                for i in range(len(sums)):
                    sums[i] += abs(a[i] - p) + abs(b[i] - q) + abs(c[i] - r) + abs(d[i] - s)
            for column in range(width - width % 4, width):
                a, p = columns[column, start:stop], queries[query, column]
                for i in range(len(sums)):
                    sums[i] += abs(a[i] - p)


@kernel
def _subtract_overlaps(
    query_starts: np.ndarray,
    query_columns: np.ndarray,
    query_values: np.ndarray,
    column_starts: np.ndarray,
    column_rows: np.ndarray,
    column_values: np.ndarray,
    distances: np.ndarray,
) -> None:
    for query in range(len(distances)):
        for place in range(query_starts[query], query_starts[query + 1]):
            column, value = query_columns[place], query_values[place]
            for entry in range(column_starts[column], column_starts[column + 1]):
                other = column_values[entry]
                overlap = abs(value) + abs(other) - abs(value - other)
                distances[query, column_rows[entry]] -= overlap
