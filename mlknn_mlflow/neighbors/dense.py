"""Search dense rows: shortlist by bounds, decide in float64, and prove nothing was missed."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.neighbors.distances import dense_distance, measure_rows
from mlknn_mlflow.neighbors.graph import Graph, blank_graph, graph_part, insert_neighbor
from mlknn_mlflow.neighbors.microkernel import INTEGER_MINIMA, MINIMA, PANEL
from mlknn_mlflow.neighbors.quantized import (
    Coding,
    Frame,
    Sketch,
    aligned_zeros,
    choose_frame,
    fastest_coding,
    highest_bound,
    make_sketch,
)
from mlknn_mlflow.neighbors.selection import INDEX_MASK, value_of
from mlknn_mlflow.neighbors.shortlist import Shortlists, empty_shortlists, screen, sort_shortlists
from mlknn_mlflow.threads import run_in_blocks, run_parallel, threads_worth_using

_RESCAN_PANELS = 16
_MOST_PANELS_PER_TASK = 256  # keeps Ctrl-C prompt
_SECONDS_PER_TERM = 2e-11
_BYTES_IN_CACHE = 4_000_000
_TRIAL_QUERIES, _TRIAL_DEPTH = 32, 10
_MOST_ROUNDING = 1e-3  # of a neighbour's distance; with more, shortlists are often too short


class DenseRows(NamedTuple):
    values: np.ndarray
    sizes: np.ndarray

    def take(self, which: slice | np.ndarray) -> DenseRows:
        return DenseRows(self.values[which], self.sizes[which])


Shortlister = Callable[[DenseRows, int], Shortlists]


class _Stretch(NamedTuple):
    """The entries of the shortlists to measure: those in these places that name these rows."""

    first_place: int
    end_place: int
    first_row: int
    end_row: int
    n_offered: int  # to each query before, at most


class DenseSearch:
    def __init__(self, rows: Any, kind: int) -> None:
        self.rows = as_dense_rows(rows, kind)
        self.frame = choose_frame(kind, *self.rows)
        self._sketch = make_sketch(
            self.frame, fastest_coding(self.frame, self.rows.values), *self.rows
        )
        # In sorted data, each panel in turn would displace the whole shortlist.
        self._panel_order = np.random.default_rng(0).permutation(len(self._sketch.panels))
        if self._sketch.coding.terms == INTEGER_MINIMA and self._is_step_too_coarse():
            self._sketch = make_sketch(self.frame, Coding(MINIMA), *self.rows)

    def query(self, queries: Any, k: int, shortlist: Shortlister | None = None) -> Graph:
        graph = blank_graph(queries.shape[0], k)

        def search(block: slice) -> None:
            rows = as_dense_rows(queries[block], self.frame.kind)
            lists = (shortlist or self._shortlist)(rows, k)
            self.decide(rows, np.full(len(rows.sizes), -1), lists, graph_part(graph, block))

        run_in_blocks(search, queries.shape[0], self.seconds_per_query(k))
        return graph

    def leave_one_out(self, k: int) -> Graph:
        n_rows = len(self.rows.sizes)
        graph, lists = blank_graph(n_rows, k), empty_shortlists(n_rows, _capacity(k))

        def meet(pair: tuple[np.ndarray, np.ndarray]) -> None:
            screen(self._sketch, pair[0], self._sketch, pair[1], lists)

        def decide(block: slice) -> None:
            own = np.arange(block.start, block.stop)
            part = Shortlists(*(array[block] for array in lists))
            self.decide(self.rows.take(block), own, part, graph_part(graph, block))

        threads = threads_worth_using(n_rows * self.seconds_per_query(k) / 2)
        for pairs in _rounds(self._panel_order, threads):
            run_parallel(meet, pairs)
        run_in_blocks(decide, n_rows, self.seconds_per_query(k))
        return graph

    def own_rows(self, which: np.ndarray) -> np.ndarray:
        return self.rows.values[which]

    def seconds_per_query(self, k: int) -> float:
        n_rows, n_features = self.rows.values.shape
        return (n_rows + 10 * k) * (n_features + 50) * _SECONDS_PER_TERM

    def _is_step_too_coarse(self) -> bool:
        """As it is beside an outlier or a timestamp, or within tight clusters."""
        n_rows, n_features = self.rows.values.shape
        sample = self.rows.values[:: math.ceil(n_rows / _TRIAL_QUERIES)]
        nearest = self.query(sample, _TRIAL_DEPTH).distances[:, -1].min()
        rounding = n_features * self._sketch.coding.shared_step / 2 / self.frame.scale
        return bool(rounding > _MOST_ROUNDING * nearest)

    def _shortlist(self, queries: DenseRows, k: int) -> Shortlists:
        lists = empty_shortlists(len(queries.sizes), _capacity(k))
        self._screen(self._sketch_of(queries), self._panel_order, lists)
        return lists

    def _sketch_of(self, queries: DenseRows) -> Sketch:
        return make_sketch(self.frame, self._sketch.coding, *queries)

    def _screen(self, queries: Sketch, row_panels: np.ndarray, lists: Shortlists) -> None:
        query_panels = np.arange(len(queries.panels))
        screen(queries, query_panels, self._sketch, row_panels, lists)

    def decide(self, queries: DenseRows, own: np.ndarray, lists: Shortlists, graph: Graph) -> None:
        """Fill the graph from the shortlists, and rescan where one may have been too short."""
        sort_shortlists(lists)
        reach = np.full(len(own), np.inf)
        k = graph.indices.shape[1]
        for stretch in self._stretches(len(own), k, lists.codes.shape[1]):
            _refine(self.frame, queries, own, self.rows, lists, stretch, graph, reach)
        doubtful = np.flatnonzero(reach >= lists.limits[: len(own)])
        if len(doubtful):
            found = self._rescan(queries.take(doubtful), own[doubtful], reach[doubtful], k)
            graph.distances[doubtful], graph.indices[doubtful] = found

    def _stretches(self, n_queries: int, k: int, length: int) -> list[_Stretch]:
        """Where many queries list the same rows, measure those while they are in the cache."""
        n_rows = len(self.rows.sizes)
        step = math.ceil(n_rows * _BYTES_IN_CACHE / self.rows.values.nbytes)
        if n_queries * k < 4 * n_rows or n_rows < 3 * step:
            return [_Stretch(0, length, 0, n_rows, 0)]
        sure = [_Stretch(0, k, row, row + step, k) for row in range(0, n_rows, step)]
        return [*sure, _Stretch(k, length, 0, n_rows, k)]

    def _rescan(self, queries: DenseRows, own: np.ndarray, reach: np.ndarray, k: int) -> Graph:
        """Measure every row whose bound is within reach, a few panels at a time."""
        graph, sketch = blank_graph(len(own), k), self._sketch_of(queries)
        lists = empty_shortlists(len(own), _RESCAN_PANELS * PANEL + 1)  # never fills up
        panels = np.arange(len(self._sketch.panels))
        for start in range(0, len(panels), _RESCAN_PANELS):
            # Rows come in index order, so after k duplicates no later row can win.
            is_open = graph.distances[:, -1] > 0
            if not is_open.any():
                break
            with np.errstate(over="ignore"):
                lists.limits[: len(own)] = np.where(is_open, reach * (1 + 2.0**-22), 0.0)
            lists.counts[:] = 0
            self._screen(sketch, panels[start : start + _RESCAN_PANELS], lists)
            stretch = _Stretch(0, lists.codes.shape[1], 0, len(self.rows.sizes), start * PANEL)
            _refine(self.frame, queries, own, self.rows, lists, stretch, graph, reach)
        return graph


def as_dense_rows(matrix: Any, kind: int) -> DenseRows:
    values = aligned_zeros(matrix.shape, np.float64)
    values[:] = matrix.toarray() if sparse.issparse(matrix) else matrix
    starts = np.arange(len(values) + 1) * values.shape[1]
    return DenseRows(values, measure_rows(kind, values.reshape(-1), starts))


def _capacity(k: int) -> int:
    """Leave room for near ties at the k-th place, which would otherwise force a rescan."""
    return 2 * (k + k // 16 + 6)


def _rounds(panels: np.ndarray, threads: int) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
    """Pair up groups of panels so that all meet once, and none twice in a round.

    The pairs of a round can then run at once, with no lock on the shortlists.
    """
    multiple = math.ceil(len(panels) / (2 * threads * _MOST_PANELS_PER_TASK))
    count = 2 * threads * multiple if threads > 1 else multiple
    groups = np.array_split(panels, count)
    for total in range(count):
        pairs = [(i, (total - i) % count) for i in range(count)]
        pairs.sort(key=lambda pair: pair[0] == pair[1])  # half-size tasks last
        yield [(groups[i], groups[j]) for i, j in pairs if i <= j]


@kernel
def _refine(
    frame: Frame,
    queries: DenseRows,
    own: np.ndarray,
    rows: DenseRows,
    lists: Shortlists,
    stretch: _Stretch,
    graph: Graph,
    reach: np.ndarray,
) -> None:
    """Merge the listed rows into the graph, lowering ``reach``: the highest bound that matters."""
    for i in range(len(own)):
        query, size = queries.values[i], queries.sizes[i]
        distances, indices = graph.distances[i], graph.indices[i]
        for place in range(stretch.first_place, min(stretch.end_place, lists.counts[i])):
            code = lists.codes[i, place]
            row = code & INDEX_MASK
            is_due = stretch.first_row <= row < stretch.end_row and row != own[i]
            if is_due and value_of(code) <= reach[i]:
                distance = dense_distance(
                    frame.kind, query, rows.values[row], size, rows.sizes[row]
                )
                insert_neighbor(distances, indices, stretch.n_offered + place, distance, row)
                reach[i] = min(reach[i], highest_bound(frame, distances[-1]))
