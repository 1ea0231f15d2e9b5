"""Search many rows with few features, by taking the shortlists from a k-d tree."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mlknn_mlflow.neighbors.dense import DenseRows, DenseSearch
from mlknn_mlflow.neighbors.distances import MANHATTAN
from mlknn_mlflow.neighbors.graph import Graph, blank_graph
from mlknn_mlflow.neighbors.quantized import row_weights
from mlknn_mlflow.neighbors.selection import encode_all
from mlknn_mlflow.neighbors.shortlist import Shortlists
from mlknn_mlflow.threads import run_in_blocks, seconds_on_one_thread

_MOST_FEATURES = 12
_FEWEST_ROWS_PER_FEATURE = 10_000
_TRIAL_QUERIES = 64
# A query takes microseconds, so Python's overhead would dominate a smaller block.
_BLOCK_ROWS = 4096
_CLIP = 1e150  # The tree returns no row for a distance that overflows.
_BELOW_ROUNDING = 1 - 1e-5


def with_tree_if_faster(plain: DenseSearch) -> DenseSearch | TreeSearch:
    """Time both searches on a few rows and return the faster one. Their results are the same."""
    n_rows, n_features = plain.rows.values.shape
    if n_features > _MOST_FEATURES or n_rows < _FEWEST_ROWS_PER_FEATURE * n_features:
        return plain
    tree, queries = TreeSearch(plain), plain.rows.values[:: n_rows // _TRIAL_QUERIES]
    with_tree = seconds_on_one_thread(lambda: tree.query(queries, 10))
    without = seconds_on_one_thread(lambda: plain.query(queries, 10))
    # The plain search computes each pair only once for a graph, which halves its time.
    return tree if with_tree < without / 2 else plain


class TreeSearch:
    def __init__(self, plain: DenseSearch) -> None:
        self._plain, self._frame = plain, plain.frame
        leaf_rows = 8 * plain.rows.values.shape[1]
        self._tree = KDTree(_points(self._frame.kind, plain.rows), leaf_rows, balanced_tree=False)

    def query(self, queries: Any, k: int) -> Graph:
        return self._plain.query(queries, k, self._shortlist)

    def as_queries(self, which: np.ndarray) -> np.ndarray:
        return self._plain.as_queries(which)

    def leave_one_out(self, k: int) -> Graph:
        graph = Graph(np.empty((self._tree.n, k)), np.empty((self._tree.n, k), np.int32))

        def search(block: slice) -> None:
            # In the tree's order, neighbouring queries visit the same leaves.
            query_rows = self._tree.indices[block]
            queries, part = self._plain.rows.take(query_rows), blank_graph(len(query_rows), k)
            self._plain.decide(queries, query_rows, self._shortlist(queries, k + 1), part)
            graph.distances[query_rows], graph.indices[query_rows] = part

        run_in_blocks(search, self._tree.n, self._plain.seconds_per_query(k), _BLOCK_ROWS)
        return graph

    def _shortlist(self, queries: DenseRows, k: int) -> Shortlists:
        power = 1 if self._frame.kind == MANHATTAN else 2
        length = min(k + 2, self._tree.n)  # The extra rows prove that no other row can be nearer.
        distances, indices = self._tree.query(_points(self._frame.kind, queries), length, p=power)
        with np.errstate(over="ignore"):
            bounds = (distances * self._frame.scale) ** power * _BELOW_ROUNDING
        limits = np.minimum(bounds[:, -1], np.finfo(np.float32).max).astype(np.float32)
        return Shortlists(encode_all(bounds, indices), np.full(len(limits), length), limits)


def _points(kind: int, rows: DenseRows) -> np.ndarray:
    return np.clip(rows.values * row_weights(kind, rows.sizes)[:, None], -_CLIP, _CLIP)
