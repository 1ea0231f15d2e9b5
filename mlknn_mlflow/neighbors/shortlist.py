"""Keep a shortlist for each query, which holds the rows with the lowest bounds."""

from typing import NamedTuple

import numpy as np

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.neighbors.microkernel import PANEL, QUERY_BLOCK, compute_bounds, lowest_bit
from mlknn_mlflow.neighbors.quantized import QuantizedRows
from mlknn_mlflow.neighbors.selection import encode, move_smallest_first, value_of

UNUSED = np.iinfo(np.int64).max
_PANELS_IN_CACHE = 8


class Shortlists(NamedTuple):
    """The shortlists of all queries. A screened row that is not listed has a bound ≥ the limit."""

    # The shape is (n_queries, capacity). The first `counts[i]` codes are in use, in any order.
    codes: np.ndarray
    counts: np.ndarray
    limits: np.ndarray  # The limits are float32, and are padded to whole panels.


def empty_shortlists(n_queries: int, capacity: int) -> Shortlists:
    """Return lists that drop their worse half whenever they reach ``capacity``."""
    return Shortlists(
        np.empty((n_queries, capacity), np.int64),
        np.zeros(n_queries, np.int64),
        np.full(n_queries + PANEL, np.inf, np.float32),
    )


def sort_shortlists(lists: Shortlists) -> None:
    lists.codes[np.arange(lists.codes.shape[1]) >= lists.counts[:, None]] = UNUSED
    lists.codes.sort(axis=1)


def screen(
    queries: QuantizedRows,
    query_panels: np.ndarray,
    rows: QuantizedRows,
    row_panels: np.ndarray,
    lists: Shortlists,
) -> None:
    """Offer the rows in ``row_panels`` to the lists of the queries in ``query_panels``.

    If the queries are the rows, each pair is computed once and offered both ways.
    """
    mutual = queries is rows
    among_themselves = mutual and query_panels is row_panels
    scratch = np.empty((QUERY_BLOCK, PANEL), np.float32), np.empty(QUERY_BLOCK, np.int64)
    row_limits = lists.limits if mutual else np.zeros(PANEL, np.float32)
    for start in range(0, len(query_panels), _PANELS_IN_CACHE):
        cached = query_panels[start : start + _PANELS_IN_CACHE]
        others = row_panels[start:] if among_themselves else row_panels
        _screen(mutual, queries, cached, rows, others, row_limits, lists, *scratch)


@kernel
def _screen(
    mutual: bool,
    queries: QuantizedRows,
    query_panels: np.ndarray,
    rows: QuantizedRows,
    row_panels: np.ndarray,
    row_limits: np.ndarray,
    lists: Shortlists,
    bounds: np.ndarray,
    hits: np.ndarray,
) -> None:
    for row_panel in row_panels:
        row = row_panel * PANEL
        row_side = (
            rows.panels[row_panel],
            rows.steps[row:],
            rows.biases[row:],
            row_limits[row * mutual :],
        )
        for query_panel in query_panels:
            on_diagonal = mutual and query_panel == row_panel
            first = query_panel * PANEL
            for query in range(first, min(first + PANEL, len(lists.counts)), QUERY_BLOCK):
                values = queries.panels[query_panel, 0, query - first :]
                query_side = (
                    values,
                    queries.steps[query:],
                    queries.biases[query:],
                    lists.limits[query:],
                )
                arrays = query_side + row_side + (bounds, hits)
                compute_bounds(rows.coding.terms, rows.panels.shape[1], arrays)
                _offer_hits(lists, query, row, bounds, hits, on_diagonal)
            if on_diagonal:
                break  # Later query panels meet this one when it is their turn as rows.


@step
def _offer_hits(
    lists: Shortlists, query: int, row: int, bounds: np.ndarray, hits: np.ndarray, diagonal: bool
) -> None:
    for i in range(QUERY_BLOCK):
        for_query, for_rows = hits[i] & (2**PANEL - 1), (hits[i] >> PANEL) & (2**PANEL - 1)
        if diagonal:  # A panel that meets itself already has each pair twice.
            for_query, for_rows = for_query & ~(1 << (query + i - row)), 0
        while for_query:
            j = lowest_bit(for_query)
            _offer(lists, query + i, encode(bounds[i, j], row + j))
            for_query &= for_query - 1
        while for_rows:
            j = lowest_bit(for_rows)
            _offer(lists, row + j, encode(bounds[i, j], query + i))
            for_rows &= for_rows - 1


@step(forceinline=True)
def _offer(lists: Shortlists, query: int, code: int) -> None:
    count = lists.counts[query]
    lists.codes[query, count] = code
    count += 1
    if count == lists.codes.shape[1]:
        count //= 2
        lists.limits[query] = value_of(move_smallest_first(lists.codes[query], count))
    lists.counts[query] = count
