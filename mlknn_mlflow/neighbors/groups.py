"""Rows that belong together, and so must not score each other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.neighbors.graph import Graph
from mlknn_mlflow.neighbors.index import NeighborIndex

type Groups = np.ndarray | None
"""Each row's group, numbered from 0; None where every row stands alone."""

_SPARE_DEPTH = 16
_LARGE_GROUP = 256  # from here on, an index without the group is cheaper than a deeper search
_BLOCK_ROWS = 8_192


def group_codes(groups: Any, n_rows: int) -> Groups:
    if groups is None:
        return None
    codes, distinct = pd.factorize(np.ravel(groups), use_na_sentinel=False)
    if len(codes) != n_rows:
        raise InputError(f"There are {n_rows:,} rows, but {len(codes):,} entries in groups.")
    if len(distinct) < 2:
        raise InputError("All training rows are in one group. At least two are needed.")
    return codes if len(distinct) < n_rows else None


def parts_of(groups: Groups, n_rows: int, n_parts: int) -> np.ndarray:
    """Deal the groups out in turn, in the order of their first rows."""
    return (np.arange(n_rows) if groups is None else pd.factorize(groups)[0]) % n_parts


def members_by_size(groups: Groups) -> Iterator[np.ndarray]:
    """The rows of all groups of one size above 1, as an array of shape (groups, size)."""
    if groups is not None:
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        for size in np.unique(sizes[sizes > 1]):
            yield order[sizes == size].reshape(-1, size)


def leave_group_out(
    index: NeighborIndex, rows: Any, distance: str, groups: Groups, k: int, of: np.ndarray | None
) -> Graph:
    """The k nearest rows of other groups, for each of the index's `rows` or for those at `of`."""
    if groups is None:
        return index.leave_one_out(k, of)
    own = np.arange(len(groups)) if of is None else of
    sizes = np.bincount(groups)
    first_try = index.leave_one_out(k + min(int(sizes.max()) - 1, _SPARE_DEPTH), of)
    graph, is_short = _outside(first_try, groups[own], groups, k)
    is_large = sizes[groups[own]] >= _LARGE_GROUP
    again = np.flatnonzero(is_short & ~is_large)
    for start in range(0, len(again), _BLOCK_ROWS):
        block = again[start : start + _BLOCK_ROWS]
        deeper = index.leave_one_out(k + int(sizes[groups[own[block]]].max()) - 1, own[block])
        graph.distances[block], graph.indices[block] = _outside(
            deeper, groups[own[block]], groups, k
        )[0]
    for group in np.unique(groups[own[is_short & is_large]]):
        block, others = is_short & (groups[own] == group), np.flatnonzero(groups != group)
        found = NeighborIndex(rows[others], distance).query(rows[own[block]], k)
        graph.distances[block], graph.indices[block] = found.distances, others[found.indices]
    return graph


def _outside(
    graph: Graph, own_groups: np.ndarray, groups: np.ndarray, k: int
) -> tuple[Graph, np.ndarray]:
    """The first k of other groups; and which rows have fewer."""
    is_inside = groups[graph.indices] == own_groups[:, None]
    places = np.argsort(is_inside, axis=1, kind="stable")[:, :k]
    kept = Graph(*(np.take_along_axis(part, places, axis=1) for part in graph))
    return kept, (~is_inside).sum(axis=1) < k
