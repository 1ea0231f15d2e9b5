"""Search dense rows exactly.

Lower bounds give a shortlist, float64 distances choose from it, and the bounds then prove that no
nearer row was missed.
"""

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
    QuantizedRows,
    aligned_zeros,
    choose_frame,
    fastest_coding,
    highest_bound,
    quantize,
)
from mlknn_mlflow.neighbors.selection import INDEX_MASK, value_of
from mlknn_mlflow.neighbors.shortlist import Shortlists, empty_shortlists, screen, sort_shortlists
from mlknn_mlflow.threads import run_in_blocks, run_parallel, threads_worth_using

_RESCAN_PANELS = 16
_MOST_PANELS_PER_TASK = 256  # Short tasks let Ctrl-C take effect quickly.
_SECONDS_PER_TERM = 2e-11
_BYTES_IN_CACHE = 4_000_000
_TRIAL_QUERIES, _TRIAL_DEPTH = 32, 10
# If rounding exceeds this share of a neighbour's distance, shortlists are often too short.
_MOST_ROUNDING = 1e-3


class DenseRows(NamedTuple):
    values: np.ndarray
    sizes: np.ndarray

    def take(self, which: slice | np.ndarray) -> DenseRows:
        return DenseRows(self.values[which], self.sizes[which])


Shortlister = Callable[[DenseRows, int], Shortlists]


class _Stretch(NamedTuple):
    """A part of the shortlists to measure: the entries at these places that name these rows."""

    first_place: int
    end_place: int
    first_row: int
    end_row: int
    n_offered: int  # At most so many rows were offered to each query before.


class DenseSearch:
    def __init__(self, rows: Any, kind: int) -> None:
        self.rows = as_dense_rows(rows, kind)
        self.frame = choose_frame(kind, *self.rows)
        self._quantized = quantize(
            self.frame, fastest_coding(self.frame, self.rows.values), *self.rows
        )
        # The order is shuffled, because in sorted data each panel would replace the whole
        # shortlist.
        self._panel_order = np.random.default_rng(0).permutation(len(self._quantized.panels))
        if self._quantized.coding.terms == INTEGER_MINIMA and self._is_step_too_coarse():
            self._quantized = quantize(self.frame, Coding(MINIMA), *self.rows)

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
            screen(self._quantized, pair[0], self._quantized, pair[1], lists)

        def decide(block: slice) -> None:
            query_rows = np.arange(block.start, block.stop)
            part = Shortlists(*(array[block] for array in lists))
            self.decide(self.rows.take(block), query_rows, part, graph_part(graph, block))

        threads = threads_worth_using(n_rows * self.seconds_per_query(k) / 2)
        for pairs in _rounds(self._panel_order, threads):
            run_parallel(meet, pairs)
        run_in_blocks(decide, n_rows, self.seconds_per_query(k))
        return graph

    def as_queries(self, which: np.ndarray) -> np.ndarray:
        return self.rows.values[which]

    def seconds_per_query(self, k: int) -> float:
        n_rows, n_features = self.rows.values.shape
        return (n_rows + 10 * k) * (n_features + 50) * _SECONDS_PER_TERM

    def _is_step_too_coarse(self) -> bool:
        """Tell whether integers lose too much, as with outliers, timestamps or tight clusters."""
        n_rows, n_features = self.rows.values.shape
        sample = self.rows.values[:: math.ceil(n_rows / _TRIAL_QUERIES)]
        nearest = self.query(sample, _TRIAL_DEPTH).distances[:, -1].min()
        rounding = n_features * self._quantized.coding.shared_step / 2 / self.frame.scale
        return bool(rounding > _MOST_ROUNDING * nearest)

    def _shortlist(self, queries: DenseRows, k: int) -> Shortlists:
        lists = empty_shortlists(len(queries.sizes), _capacity(k))
        self._screen(self._quantize(queries), self._panel_order, lists)
        return lists

    def _quantize(self, queries: DenseRows) -> QuantizedRows:
        return quantize(self.frame, self._quantized.coding, *queries)

    def _screen(self, queries: QuantizedRows, row_panels: np.ndarray, lists: Shortlists) -> None:
        query_panels = np.arange(len(queries.panels))
        screen(queries, query_panels, self._quantized, row_panels, lists)

    def decide(
        self, queries: DenseRows, query_rows: np.ndarray, lists: Shortlists, graph: Graph
    ) -> None:
        """Fill the graph from the shortlists, and rescan where a list may be too short."""
        sort_shortlists(lists)
        reach = np.full(len(query_rows), np.inf)
        k = graph.indices.shape[1]
        for stretch in self._stretches(len(query_rows), k, lists.codes.shape[1]):
            _refine(self.frame, queries, query_rows, self.rows, lists, stretch, graph, reach)
        uncertain = np.flatnonzero(reach >= lists.limits[: len(query_rows)])
        if len(uncertain):
            found = self._rescan(
                queries.take(uncertain), query_rows[uncertain], reach[uncertain], k
            )
            graph.distances[uncertain], graph.indices[uncertain] = found

    def _stretches(self, n_queries: int, k: int, length: int) -> list[_Stretch]:
        """Split the work so that rows which many queries list are measured from the cache."""
        n_rows = len(self.rows.sizes)
        step = math.ceil(n_rows * _BYTES_IN_CACHE / self.rows.values.nbytes)
        if n_queries * k < 4 * n_rows or n_rows < 3 * step:
            return [_Stretch(0, length, 0, n_rows, 0)]
        sure = [_Stretch(0, k, row, row + step, k) for row in range(0, n_rows, step)]
        return [*sure, _Stretch(k, length, 0, n_rows, k)]

    def _rescan(
        self, queries: DenseRows, query_rows: np.ndarray, reach: np.ndarray, k: int
    ) -> Graph:
        """Measure every row whose bound is low enough to matter, a few panels at a time."""
        graph, quantized = blank_graph(len(query_rows), k), self._quantize(queries)
        # These lists are so long that they never fill up.
        lists = empty_shortlists(len(query_rows), _RESCAN_PANELS * PANEL + 1)
        panels = np.arange(len(self._quantized.panels))
        for start in range(0, len(panels), _RESCAN_PANELS):
            # Rows come in index order, so no later row can win once k duplicates have been found.
            is_open = graph.distances[:, -1] > 0
            if not is_open.any():
                break
            with np.errstate(over="ignore"):
                lists.limits[: len(query_rows)] = np.where(is_open, reach * (1 + 2.0**-22), 0.0)
            lists.counts[:] = 0
            self._screen(quantized, panels[start : start + _RESCAN_PANELS], lists)
            stretch = _Stretch(0, lists.codes.shape[1], 0, len(self.rows.sizes), start * PANEL)
            _refine(self.frame, queries, query_rows, self.rows, lists, stretch, graph, reach)
        return graph


def as_dense_rows(matrix: Any, kind: int) -> DenseRows:
    values = aligned_zeros(matrix.shape, np.float64)
    values[:] = matrix.toarray() if sparse.issparse(matrix) else matrix
    starts = np.arange(len(values) + 1) * values.shape[1]
    return DenseRows(values, measure_rows(kind, values.reshape(-1), starts))


def _capacity(k: int) -> int:
    """Return the length of a shortlist, with room for near ties that would force a rescan."""
    return 2 * (k + k // 16 + 6)


def _rounds(panels: np.ndarray, threads: int) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
    """Pair up groups of panels so that each pair meets once, and no group is used twice in a round.

    The pairs of a round can then run in parallel, without a lock on the shortlists.
    """
    multiple = math.ceil(len(panels) / (2 * threads * _MOST_PANELS_PER_TASK))
    count = 2 * threads * multiple if threads > 1 else multiple
    groups = np.array_split(panels, count)
    for total in range(count):
        pairs = [(i, (total - i) % count) for i in range(count)]
        pairs.sort(key=lambda pair: pair[0] == pair[1])  # The tasks of half the size go last.
        yield [(groups[i], groups[j]) for i, j in pairs if i <= j]


@kernel
def _refine(
    frame: Frame,
    queries: DenseRows,
    query_rows: np.ndarray,
    rows: DenseRows,
    lists: Shortlists,
    stretch: _Stretch,
    graph: Graph,
    reach: np.ndarray,
) -> None:
    """Merge the listed rows into the graph, and lower `reach`, the highest bound that matters."""
    for i in range(len(query_rows)):
        query, size = queries.values[i], queries.sizes[i]
        distances, indices = graph.distances[i], graph.indices[i]
        for place in range(stretch.first_place, min(stretch.end_place, lists.counts[i])):
            code = lists.codes[i, place]
            row = code & INDEX_MASK
            is_due = stretch.first_row <= row < stretch.end_row and row != query_rows[i]
            if is_due and value_of(code) <= reach[i]:
                distance = dense_distance(
                    frame.kind, query, rows.values[row], size, rows.sizes[row]
                )
                insert_neighbor(distances, indices, stretch.n_offered + place, distance, row)
                reach[i] = min(reach[i], highest_bound(frame, distances[-1]))
