"""The neighbour graph, which is the result of a search, and the order of its entries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlknn_mlflow.compiling import step

_NO_ROW = np.iinfo(np.int32).max


class Graph(NamedTuple):
    """The k nearest rows of each query, nearest first. In a tie, the lower index comes first."""

    distances: np.ndarray  # These are float64, of shape (n_queries, k).
    indices: np.ndarray  # These are int32, of shape (n_queries, k).


def blank_graph(n_queries: int, k: int) -> Graph:
    """Return a graph of placeholders, which any real row replaces."""
    return Graph(np.full((n_queries, k), np.inf), np.full((n_queries, k), _NO_ROW, np.int32))


def graph_part(graph: Graph, queries: slice) -> Graph:
    """Return a view of some queries' neighbours."""
    return Graph(graph.distances[queries], graph.indices[queries])


def join_graphs(parts: Sequence[Graph]) -> Graph:
    """Put the neighbours of consecutive chunks of queries together."""
    return parts[0] if len(parts) == 1 else Graph(*map(np.vstack, zip(*parts, strict=True)))


def without_self(graph: Graph, query_rows: np.ndarray) -> Graph:
    """Remove the query itself from each list, or the last entry if duplicates have displaced it."""
    dropped = graph.indices == query_rows[:, None]
    dropped[:, -1] |= ~dropped.any(axis=1)
    shape = len(query_rows), graph.indices.shape[1] - 1
    return Graph(*(part[~dropped].reshape(shape) for part in graph))


@step
def outranks(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance < other_distance or (distance == other_distance and row < other_row)


@step
def insert_neighbor(
    distances: np.ndarray, indices: np.ndarray, n_offered: int, distance: float, row: int
) -> None:
    """Insert a row into a sorted list that has been offered `n_offered` rows before."""
    place = min(n_offered, len(indices) - 1)
    if not outranks(distance, row, distances[place], indices[place]):
        return
    while place > 0 and outranks(distance, row, distances[place - 1], indices[place - 1]):
        distances[place] = distances[place - 1]
        indices[place] = indices[place - 1]
        place -= 1
    distances[place] = distance
    indices[place] = row
