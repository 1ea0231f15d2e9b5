"""A nearly exact cosine search on sparse rows, which finds candidates by their rarer terms.

A term that occurs in m rows creates m² pairs, and says less about them the larger m is. The most
common terms take nearly all the time of an exact search, so the first step leaves them out. The
candidates are then ranked by all their terms.
"""

from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.neighbors.graph import Graph
from mlknn_mlflow.neighbors.index import NeighborIndex
from mlknn_mlflow.schema.rows import to_unit_length
from mlknn_mlflow.threads import run_in_blocks

_MEETINGS_PER_ROW = 20_000
_SPARE_ROWS = 100


class RareTermIndex(NeighborIndex):
    def __init__(self, rows: Any) -> None:
        self._rows = unit_rows(rows)
        uses = np.bincount(self._rows.indices, minlength=rows.shape[1])
        rising = np.sort(uses)
        count = np.searchsorted(np.cumsum(rising**2), _MEETINGS_PER_ROW * rows.shape[0], "right")
        self._is_rare = uses <= rising[max(count, 1) - 1]
        super().__init__(self._rare_part(self._rows), "cosine")

    def query(self, queries: Any, k: int) -> Graph:
        queries = unit_rows(queries)
        found = super().query(self._rare_part(queries), max(k, min(k + _SPARE_ROWS, self._n_rows)))
        return self._ranked(queries, found.indices, k)

    def leave_one_out(self, k: int, of: np.ndarray | None = None) -> Graph:
        found = super().leave_one_out(max(k, min(k + _SPARE_ROWS, self._n_rows - 1)), of)
        return self._ranked(self._rows if of is None else self._rows[of], found.indices, k)

    def _rare_part(self, rows: sparse.csr_matrix) -> sparse.csr_matrix:
        places = np.flatnonzero(self._is_rare[rows.indices])
        parts = rows.data[places], rows.indices[places], np.searchsorted(places, rows.indptr)
        return sparse.csr_matrix(parts, shape=rows.shape, dtype=float)

    def _ranked(self, queries: sparse.csr_matrix, found: np.ndarray, k: int) -> Graph:
        rows, graph = (
            self._rows,
            Graph(np.empty((len(found), k)), np.empty((len(found), k), found.dtype)),
        )

        def rank(block: slice) -> None:
            cosines = np.empty(found[block].shape, np.float32)
            block_queries = (
                queries.indptr[block.start : block.stop + 1],
                queries.indices,
                queries.data,
            )
            room = np.zeros(rows.shape[1], np.float32)
            _products(
                block_queries, (rows.indptr, rows.indices, rows.data), found[block], room, cosines
            )
            order = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
            graph.distances[block] = (1 - np.take_along_axis(cosines, order, axis=1)).clip(0)
            graph.indices[block] = np.take_along_axis(found[block], order, axis=1)

        run_in_blocks(rank, len(found), 5e-5)
        return graph


def unit_rows(rows: Any) -> sparse.csr_matrix:
    """Scale each row to length 1, in float32."""
    rows = sparse.csr_matrix(rows)
    values = to_unit_length(rows.data, rows.indptr).astype(np.float32)
    return sparse.csr_matrix((values, rows.indices, rows.indptr), shape=rows.shape)


@kernel
def _products(
    queries: tuple, rows: tuple, found: np.ndarray, dense: np.ndarray, products: np.ndarray
) -> None:
    query_starts, query_columns, query_values = queries
    starts, columns, values = rows
    for query in range(len(found)):
        for place in range(query_starts[query], query_starts[query + 1]):
            dense[query_columns[place]] = query_values[place]
        for rank, row in enumerate(found[query]):
            product = np.float32(0)
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                product += dense[np.uint32(columns[at])] * values[at]
            products[query, rank] = product
        for place in range(query_starts[query], query_starts[query + 1]):
            dense[query_columns[place]] = 0
