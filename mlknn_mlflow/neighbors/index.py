"""The public face of the search: check the arguments and pick a method."""

from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.neighbors.dense import DenseSearch
from mlknn_mlflow.neighbors.distances import DISTANCES
from mlknn_mlflow.neighbors.graph import Graph
from mlknn_mlflow.neighbors.inverted import InvertedSearch
from mlknn_mlflow.neighbors.tree import TreeSearch, tree_pays

_DENSE_FILL = 0.1  # from this share of non-zero cells, visiting all cells is faster


class NeighborIndex:
    """Exact nearest neighbours among fixed rows.

    Rows and queries are finite, and either may be dense or sparse: the method depends on the
    rows' content, not on their container. The index keeps its own copy of them, and may be
    queried from several threads at once.

    >>> NeighborIndex([[0], [1], [10]], "euclidean").leave_one_out(1).indices.ravel().tolist()
    [1, 0, 1]
    """

    def __init__(self, rows: Any, distance: str) -> None:
        if distance not in DISTANCES:
            raise InputError(f"Unknown distance {distance!r}: use one of {', '.join(DISTANCES)}.")
        rows = _as_matrix(rows)
        self._n_rows, self._n_features = rows.shape
        if 0 in rows.shape:
            raise InputError(f"The search needs a row and a feature, but got shape {rows.shape}.")
        kind = DISTANCES[distance]
        self._search = _fastest_method(rows, kind)(rows, kind)

    def query(self, queries: Any, k: int) -> Graph:
        """Return the k nearest rows of each query."""
        queries = _as_matrix(queries)
        if queries.shape[1] != self._n_features:
            raise InputError(
                f"The queries have {queries.shape[1]} features, the rows {self._n_features}."
            )
        _check_k(k, self._n_rows)
        return self._search.query(queries, int(k))

    def leave_one_out(self, k: int) -> Graph:
        """Return the k nearest other rows of each row. Its duplicates count as others."""
        _check_k(k, self._n_rows - 1)
        return self._search.leave_one_out(int(k))


def _fastest_method(rows: Any, kind: int) -> type[DenseSearch | InvertedSearch]:
    n_rows, n_features = rows.shape
    filled = np.count_nonzero((rows.data if sparse.issparse(rows) else rows) != 0)
    if filled < _DENSE_FILL * n_rows * n_features:
        return InvertedSearch
    return TreeSearch if tree_pays(rows, kind) else DenseSearch


def _as_matrix(matrix: Any) -> Any:
    """Return an array, or a CSR matrix with sorted indices and no duplicates."""
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
    if matrix.ndim != 2:
        raise InputError(f"Expected rows × features, but got shape {matrix.shape}.")
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
    return matrix


def _check_k(k: int, available: int) -> None:
    if not 1 <= k <= available:
        raise InputError(f"k must be from 1 to {available}, the rows to choose from, but is {k}.")
