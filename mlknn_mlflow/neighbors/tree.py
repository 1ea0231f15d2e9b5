"""Search many rows of few features: the dense search, with shortlists from a k-d tree."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mlknn_mlflow.neighbors.dense import DenseRows, DenseSearch, as_dense_rows
from mlknn_mlflow.neighbors.distances import MANHATTAN
from mlknn_mlflow.neighbors.graph import Graph, blank_graph
from mlknn_mlflow.neighbors.selection import encode_all
from mlknn_mlflow.neighbors.shortlist import Shortlists
from mlknn_mlflow.neighbors.sketch import row_weights
from mlknn_mlflow.threads import run_in_blocks

_BREAK_EVEN_ROWS = 1000  # measured; it triples with each feature
_CLIP = 1e150  # the tree names no row for a distance that overflows
_BELOW_ROUNDING = 1 - 1e-5


def tree_pays(rows: Any, kind: int) -> bool:
    """Tell whether the rows are many, narrow and distinct: a tree cannot split equal ones."""
    n_rows, n_features = rows.shape
    if n_rows < _BREAK_EVEN_ROWS * 3**n_features:
        return False
    sample = _points(kind, as_dense_rows(rows[:: n_rows // _BREAK_EVEN_ROWS], kind))
    return len(np.unique(sample, axis=0)) > 0.9 * len(sample)


class TreeSearch(DenseSearch):
    def __init__(self, rows: Any, kind: int) -> None:
        super().__init__(rows, kind)
        self._tree = KDTree(_points(kind, self._rows), balanced_tree=False)

    def leave_one_out(self, k: int) -> Graph:
        graph = blank_graph(self._tree.n, k)

        def search(block: slice) -> None:
            own = self._tree.indices[block]  # in the tree's order, queries share their leaves
            queries, part = self._rows.take(own), blank_graph(len(own), k)
            self._decide(queries, own, self._shortlist(queries, k + 1), part)
            graph.distances[own], graph.indices[own] = part

        run_in_blocks(search, self._tree.n, self._seconds_per_query(k))
        return graph

    def _shortlist(self, queries: DenseRows, k: int) -> Shortlists:
        power = 1 if self._frame.kind == MANHATTAN else 2
        length = min(k + 2, self._tree.n)  # the extra rows show that no other can be nearer
        distances, indices = self._tree.query(_points(self._frame.kind, queries), length, p=power)
        with np.errstate(over="ignore"):
            bounds = (distances * self._frame.scale) ** power * _BELOW_ROUNDING
        limits = np.minimum(bounds[:, -1], np.finfo(np.float32).max).astype(np.float32)
        return Shortlists(encode_all(bounds, indices), np.full(len(limits), length), limits)


def _points(kind: int, rows: DenseRows) -> np.ndarray:
    return np.clip(rows.values * row_weights(kind, rows.sizes)[:, None], -_CLIP, _CLIP)
