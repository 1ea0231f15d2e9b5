"""The search's answer, and the one rule that orders it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlknn_mlflow.compiling import step

_NO_ROW = np.iinfo(np.int32).max


class Graph(NamedTuple):
    """Each query's k nearest rows, nearest first, ties going to the lower index."""

    distances: np.ndarray  # float64, (queries, k)
    indices: np.ndarray  # int32, (queries, k)


def blank_graph(n_queries: int, k: int) -> Graph:
    """Return a graph in which any row outranks every entry."""
    return Graph(np.full((n_queries, k), np.inf), np.full((n_queries, k), _NO_ROW, np.int32))


def graph_part(graph: Graph, queries: slice) -> Graph:
    """Return a view of some queries' neighbours."""
    return Graph(graph.distances[queries], graph.indices[queries])


def join_graphs(parts: Sequence[Graph]) -> Graph:
    """Put the neighbours of consecutive chunks of queries together."""
    return parts[0] if len(parts) == 1 else Graph(*map(np.vstack, zip(*parts, strict=True)))


def without_own(graph: Graph, own: np.ndarray) -> Graph:
    """Drop from each list the row that asked; or the last, where its duplicates crowd it out."""
    dropped = graph.indices == own[:, None]
    dropped[:, -1] |= ~dropped.any(axis=1)
    shape = len(own), graph.indices.shape[1] - 1
    return Graph(*(part[~dropped].reshape(shape) for part in graph))


@step
def outranks(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance < other_distance or (distance == other_distance and row < other_row)


@step
def insert_neighbor(
    distances: np.ndarray, indices: np.ndarray, n_offered: int, distance: float, row: int
) -> None:
    """Put a row in its place, if any, in a list that has been offered ``n_offered`` others."""
    place = min(n_offered, len(indices) - 1)
    if not outranks(distance, row, distances[place], indices[place]):
        return
    while place > 0 and outranks(distance, row, distances[place - 1], indices[place - 1]):
        distances[place] = distances[place - 1]
        indices[place] = indices[place - 1]
        place -= 1
    distances[place] = distance
    indices[place] = row
