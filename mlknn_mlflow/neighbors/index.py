"""The public interface of the search, which checks the arguments and chooses a method."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.neighbors.approximate import ApproximateSearch, Partition, learn_approximation
from mlknn_mlflow.neighbors.dense import DenseSearch, as_dense_rows
from mlknn_mlflow.neighbors.distances import DISTANCES
from mlknn_mlflow.neighbors.graph import Graph, without_self
from mlknn_mlflow.neighbors.inverted import InvertedSearch
from mlknn_mlflow.neighbors.tree import TreeSearch, with_tree_if_faster

SEARCHES = ("exact", "approximate")
# Up to this number of rows, learning an approximate index takes longer than the exact search.
ALWAYS_EXACT_ROWS = 20_000
_DENSE_FILL = 0.1  # From this share of non-zero cells on, the dense search is faster.
_FALLBACK_WARNING = (
    "No approximate index finds enough of these rows' neighbours quickly, so the search is exact."
)

Method = DenseSearch | TreeSearch | InvertedSearch | ApproximateSearch


class NeighborIndex:
    """Find the nearest neighbours among fixed rows.

    The search is exact, unless `search="approximate"` is given for more than 20,000 dense rows.

    Rows and queries must be finite, and either may be dense or sparse: the method depends on the
    rows' content, not on their container. The index keeps its own copy of them, and may be
    queried from several threads at once. With the `approximation` of another index,
    it gives the same answers as that index.

    >>> NeighborIndex([[0], [1], [10]], "euclidean").leave_one_out(1).indices.ravel().tolist()
    [1, 0, 1]
    """

    def __init__(
        self,
        rows: Any,
        distance: str,
        search: str = "exact",
        approximation: dict[str, Any] | None = None,
    ) -> None:
        check_choice("distance", distance, DISTANCES)
        check_choice("search", search, SEARCHES)
        rows, kind = _as_matrix(rows, "rows"), DISTANCES[distance]
        self._n_rows, self._n_features = rows.shape
        if 0 in rows.shape:
            raise InputError(f"The search needs a row and a feature, but got shape {rows.shape}.")
        self._method: Method = (
            ApproximateSearch(as_dense_rows(rows, kind), kind, Partition(**approximation))
            if approximation
            else _fastest_method(rows, kind, search)
        )

    @property
    def approximation(self) -> dict[str, Any] | None:
        """What the approximate search has learned, as plain data, or None if it is exact."""
        return self._method.cells._asdict() if isinstance(self._method, ApproximateSearch) else None

    @property
    def recall(self) -> float:
        """The share of the ten nearest neighbours that is found for a sample of the rows."""
        return self.approximation["recall"] if self.approximation else 1.0

    def query(self, queries: Any, k: int) -> Graph:
        """Return the k nearest rows of each query."""
        queries = _as_matrix(queries, "queries")
        if queries.shape[1] != self._n_features:
            raise InputError(
                f"The queries have {queries.shape[1]} features, the rows {self._n_features}."
            )
        _check_k(k, self._n_rows)
        return self._method.query(queries, int(k))

    def leave_one_out(self, k: int, of: np.ndarray | None = None) -> Graph:
        """Return the k nearest other rows of each row, or of those at the positions `of`.

        A duplicate of a row can be its neighbour.
        """
        _check_k(k, self._n_rows - 1)
        if of is None:
            return self._method.leave_one_out(int(k))
        return without_self(self._method.query(self._method.as_queries(of), int(k) + 1), of)


def _fastest_method(rows: Any, kind: int, search: str) -> Method:
    n_rows, n_features = rows.shape
    filled = np.count_nonzero((rows.data if sparse.issparse(rows) else rows) != 0)
    if filled < _DENSE_FILL * n_rows * n_features:
        return InvertedSearch(rows, kind)
    exact = DenseSearch(rows, kind)
    if search == "approximate" and n_rows > ALWAYS_EXACT_ROWS:
        if approximate := learn_approximation(exact):
            return approximate
        warnings.warn(_FALLBACK_WARNING, stacklevel=1)
    return with_tree_if_faster(exact)


def _as_matrix(matrix: Any, name: str) -> Any:
    """Return an array, or a CSR matrix with sorted indices and no duplicate entries."""
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
    if matrix.ndim != 2:
        raise InputError(f"Expected rows × features, but got shape {matrix.shape}.")
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
    if not np.can_cast(matrix.dtype, np.float64):
        matrix = matrix.astype(np.float64)
    _check_finite(matrix, name)
    return matrix


def _check_finite(matrix: Any, name: str) -> None:
    """Refuse values that are not finite. A NaN distance would leave empty places in the graph."""
    values = matrix.data if sparse.issparse(matrix) else matrix
    if np.isfinite(values).all():
        return
    cells = sparse.coo_array(matrix, dtype=np.float64)
    first = np.isfinite(cells.data).argmin()
    raise InputError(
        f"The {name} must be finite, but hold {cells.data[first]} at "
        f"[{cells.row[first]}, {cells.col[first]}]. Fill or drop such cells."
    )


def _check_k(k: int, available: int) -> None:
    if not 1 <= k <= available:
        raise InputError(f"k must be from 1 to {available}, the rows to choose from, but is {k}.")
