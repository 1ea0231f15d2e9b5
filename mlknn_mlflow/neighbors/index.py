"""The public face of the search."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

DISTANCES = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


class Graph(NamedTuple):
    distances: np.ndarray
    indices: np.ndarray


class NeighborIndex:
    def __init__(self, rows: Any, distance: str) -> None:
        self._rows = _dense(rows)
        self.distance = distance

    def query(self, queries: Any, k: int) -> Graph:
        return self._search(_dense(queries), k, skip_own=False)

    def leave_one_out(self, k: int) -> Graph:
        return self._search(self._rows, k, skip_own=True)

    def _search(self, queries: np.ndarray, k: int, skip_own: bool) -> Graph:
        graph = Graph(np.empty((len(queries), k)), np.empty((len(queries), k), np.int32))
        for i, query in enumerate(queries):
            distances = np.nan_to_num(cdist([query], self._rows, DISTANCES[self.distance])[0], nan=1)
            if skip_own:
                distances[i] = np.nan
            graph.indices[i] = np.argsort(distances, kind="stable")[:k]
            graph.distances[i] = distances[graph.indices[i]]
        return graph


def _dense(rows: Any) -> np.ndarray:
    return np.array(rows.toarray() if sparse.issparse(rows) else rows, dtype=np.float64)
