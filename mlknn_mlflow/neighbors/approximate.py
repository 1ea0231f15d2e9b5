"""Search many dense rows approximately.

faiss makes a shortlist from the nearby cells, and float64 distances choose the neighbours.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.errors import import_extra
from mlknn_mlflow.neighbors.dense import DenseRows, DenseSearch, as_dense_rows
from mlknn_mlflow.neighbors.distances import MANHATTAN, dense_distance
from mlknn_mlflow.neighbors.graph import Graph, blank_graph, insert_neighbor, without_self
from mlknn_mlflow.neighbors.quantized import Frame, in_frame
from mlknn_mlflow.threads import run_in_blocks, thread_count

_BLOCK_ROWS = 2048
_SECONDS_PER_QUERY = 5e-5

_RECALL_DEPTH = 10
_WANTED_RECALL = 0.97
# The cells must hold this share of the neighbours, because the shortlist loses some more.
_WANTED_IN_CELLS = 0.98
_SAMPLE_ROWS = 1_000
_TRAINING_ROWS_PER_CELL = 50
_SURPLUSES = (10, 20, 40, 80, 160, 320, 640, 1280)
# If a query visits a larger share of the cells, the exact search is faster.
_MOST_VISITED_UNCODED = 0.05


class Partition(NamedTuple):
    """What the approximate search has learned, as plain data from which faiss's index is built."""

    origin: np.ndarray
    scale: float
    centres: np.ndarray  # These are float32, of shape (n_cells, n_features).
    # These are float32, of shape (n_features, 16). Without levels, the rows are not quantized.
    levels: np.ndarray | None
    probes: int = 1  # This is the number of cells that a query visits.
    surplus: int = 0  # This is the number of rows that are shortlisted beyond k.
    recall: float = 0.0


def import_faiss() -> Any:
    return import_extra("faiss", "Approximate search", "faiss-cpu")


class ApproximateSearch:
    def __init__(self, rows: DenseRows, kind: int, cells: Partition) -> None:
        _check(cells, rows)
        self.cells, self._rows = cells, rows
        self._frame = Frame(kind, cells.origin, cells.scale)
        self._lists = _empty_lists(cells, kind)
        with faiss_threads(thread_count()):
            for start in range(0, len(rows.sizes), 32 * _BLOCK_ROWS):
                block = rows.take(slice(start, start + 32 * _BLOCK_ROWS))
                self._lists.add(in_frame(self._frame, *block))

    def query(self, queries: Any, k: int) -> Graph:
        graph, nearest_cell = blank_graph(queries.shape[0], k), np.empty(queries.shape[0], int)

        def locate(block: slice) -> None:
            nearest_cell[block] = self.nearest_cells(queries[block], 1)[:, 0]

        def search(block: slice) -> None:
            places = order[block]
            found = self._search(as_dense_rows(queries[places], self._frame.kind), k)
            graph.distances[places], graph.indices[places] = found

        order = np.arange(len(nearest_cell))
        # Sorting helps, because faiss reads a cell only once for all queries of a block.
        if len(order) > _BLOCK_ROWS:
            run_in_blocks(locate, len(order), _SECONDS_PER_QUERY, _BLOCK_ROWS)
            order = np.argsort(nearest_cell, kind="stable")
        run_in_blocks(search, len(order), _SECONDS_PER_QUERY, _BLOCK_ROWS)
        return graph

    def leave_one_out(self, k: int) -> Graph:
        return without_self(self.query(self._rows.values, k + 1), np.arange(len(self._rows.sizes)))

    def as_queries(self, which: np.ndarray) -> np.ndarray:
        return self._rows.values[which]

    def nearest_cells(self, queries: Any, count: int) -> np.ndarray:
        points = in_frame(self._frame, *as_dense_rows(queries, self._frame.kind))
        with faiss_threads(1):
            return self._lists.quantizer.search(points, count)[1]

    def _search(self, queries: DenseRows, k: int) -> Graph:
        points = in_frame(self._frame, *queries)
        listed = self._shortlist(points, k, self.cells.probes)
        graph = blank_graph(len(points), k)
        _decide(self._frame.kind, queries, self._rows, listed, graph)
        return graph

    def _shortlist(self, points: np.ndarray, k: int, probes: int) -> np.ndarray:
        """Return at least k candidate rows for each query, padded with −1."""
        with faiss_threads(1) as faiss:
            visit = faiss.SearchParametersIVF(nprobe=probes)
            listed = self._lists.search(points, k + self.cells.surplus, params=visit)[1]
        short = listed[:, k - 1] < 0
        if short.any() and probes < len(self.cells.centres):
            listed[short] = self._shortlist(points[short], k, 2 * probes)
        elif short.any():  # These queries are so far away that float32 cannot tell the rows apart.
            listed[short, :k], listed[short, k:] = np.arange(k), -1
        return listed


def _empty_lists(cells: Partition, kind: int) -> Any:
    faiss = import_faiss()
    n_cells, n_features = cells.centres.shape
    centres = faiss.IndexFlatL2(n_features)
    centres.add(cells.centres)
    if cells.levels is None:
        metric = faiss.METRIC_L1 if kind == MANHATTAN else faiss.METRIC_L2
        return faiss.IndexIVFFlat(centres, n_features, n_cells, metric)
    # faiss's index has no Manhattan distance, so a longer Euclidean shortlist is used.
    lists = faiss.IndexIVFPQFastScan(centres, n_features, n_cells, n_features, 4)
    faiss.copy_array_to_vector(cells.levels.ravel(), lists.pq.centroids)
    lists.is_trained = True
    return lists


def _check(cells: Partition, rows: DenseRows) -> None:
    """Check a stored partition, which may be damaged. faiss does not check it."""
    width = rows.values.shape[1]
    if not (
        cells.origin.shape == cells.centres.shape[1:] == (width,)
        and (cells.levels is None or cells.levels.shape == (width, 16))
        and 1 <= cells.probes <= len(cells.centres)
        and 0 <= cells.surplus <= len(rows.sizes)
        and all(np.isfinite(part).all() for part in cells if part is not None)
        and cells.scale > 0
    ):
        raise ValueError("its index and its rows do not fit each other")


@contextmanager
def faiss_threads(count: int) -> Iterator[Any]:
    """Set the number of faiss's threads. OpenMP keeps this setting for each calling thread."""
    faiss = import_faiss()
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(count)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(before)


@kernel
def _decide(
    kind: int, queries: DenseRows, rows: DenseRows, listed: np.ndarray, graph: Graph
) -> None:
    for i in range(len(listed)):
        query, size = queries.values[i], queries.sizes[i]
        for place, row in enumerate(listed[i]):
            if row >= 0:
                distance = dense_distance(kind, query, rows.values[row], size, rows.sizes[row])
                insert_neighbor(graph.distances[i], graph.indices[i], place, distance, row)


def learn_approximation(exact: DenseSearch) -> ApproximateSearch | None:
    """Return the fastest index that finds nearly all neighbours, or None if none saves time."""
    rows, frame = exact.rows, exact.frame
    shuffled = np.random.default_rng(0).permutation(len(rows.sizes))
    tuning, checking = (
        _Sample.of(exact, half) for half in np.split(shuffled[: 2 * _SAMPLE_ROWS], 2)
    )
    n_cells = round(2 * math.sqrt(len(shuffled)))
    points = in_frame(frame, *rows.take(shuffled[-n_cells * _TRAINING_ROWS_PER_CELL :]))
    search = ApproximateSearch(rows, frame.kind, _train(frame, points, n_cells))
    search.cells = search.cells._replace(probes=_probes_needed(search, tuning))
    if not _lengthen_shortlists(search, tuning):
        # Four bits are too few for tight clusters, or for features on different scales.
        if search.cells.probes > _MOST_VISITED_UNCODED * n_cells:
            return None
        search = ApproximateSearch(rows, frame.kind, search.cells._replace(levels=None))
        if not _lengthen_shortlists(search, tuning):
            return None
    search.cells = search.cells._replace(recall=checking.recall(search))
    return search


class _Sample(NamedTuple):
    """A sample of the rows with their true neighbours, on which the recall is measured."""

    positions: np.ndarray
    truth: Graph

    @classmethod
    def of(cls, exact: DenseSearch, positions: np.ndarray) -> _Sample:
        return cls(
            positions,
            without_self(exact.query(exact.as_queries(positions), _RECALL_DEPTH + 1), positions),
        )

    def recall(self, search: ApproximateSearch) -> float:
        """Measure the recall by distance, because equally near rows are equally good neighbours."""
        found = without_self(
            search.query(search.as_queries(self.positions), _RECALL_DEPTH + 1), self.positions
        )
        return float(np.mean(found.distances <= self.truth.distances[:, -1:]))


def _train(frame: Frame, points: np.ndarray, n_cells: int) -> Partition:
    n_features = points.shape[1]
    with faiss_threads(thread_count()) as faiss:
        means = faiss.Kmeans(n_features, n_cells, niter=10, seed=0, min_points_per_centroid=1)
        means.train(points)
        coder = faiss.ProductQuantizer(n_features, n_features, 4)
        coder.train(points)
        levels = faiss.vector_to_array(coder.centroids).reshape(n_features, 16)
    return Partition(frame.centre, frame.scale, means.centroids, levels)


def _probes_needed(search: ApproximateSearch, sample: _Sample) -> int:
    by_nearness = search.nearest_cells(
        search.as_queries(sample.positions), len(search.cells.centres)
    )
    homes = search.nearest_cells(search.as_queries(sample.truth.indices.ravel()), 1)
    ranks = np.take_along_axis(
        by_nearness.argsort(axis=1), homes.reshape(len(sample.positions), -1), 1
    )
    return 1 + int(np.quantile(ranks, _WANTED_IN_CELLS, method="higher"))


def _lengthen_shortlists(search: ApproximateSearch, sample: _Sample) -> bool:
    """Lengthen the shortlists step by step, and return whether the wanted recall was reached."""
    for surplus in _SURPLUSES:
        search.cells = search.cells._replace(surplus=surplus)
        if sample.recall(search) >= _WANTED_RECALL:
            return True
    return False
