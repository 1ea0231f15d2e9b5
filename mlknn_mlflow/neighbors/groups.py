"""Find neighbours outside a row's group, because rows of one group must not score each other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.neighbors.graph import Graph
from mlknn_mlflow.neighbors.index import NeighborIndex

type Groups = np.ndarray | None
"""The group of each row, numbered from 0. It is None if every row is its own group."""

_SPARE_DEPTH = 16
_LARGE_GROUP = 256  # From this size on, an index without the group is cheaper than a deeper search.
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
    """Assign the groups to the parts in turn, in the order of their first rows."""
    return (np.arange(n_rows) if groups is None else pd.factorize(groups)[0]) % n_parts


def members_by_size(groups: Groups) -> Iterator[np.ndarray]:
    """Yield the rows of all groups of each size above 1, as an array of shape (n_groups, size)."""
    if groups is not None:
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        for size in np.unique(sizes[sizes > 1]):
            yield order[sizes == size].reshape(-1, size)


def leave_group_out(
    index: NeighborIndex, rows: Any, distance: str, groups: Groups, k: int, of: np.ndarray | None
) -> Graph:
    """Find the k nearest rows of other groups, for all rows or for those at the positions `of`."""
    if groups is None:
        return index.leave_one_out(k, of)
    query_rows = np.arange(len(groups)) if of is None else of
    sizes = np.bincount(groups)
    first_try = index.leave_one_out(k + min(int(sizes.max()) - 1, _SPARE_DEPTH), of)
    graph, is_short = _outside(first_try, groups[query_rows], groups, k)
    is_large = sizes[groups[query_rows]] >= _LARGE_GROUP
    again = np.flatnonzero(is_short & ~is_large)
    for start in range(0, len(again), _BLOCK_ROWS):
        block = again[start : start + _BLOCK_ROWS]
        deeper = index.leave_one_out(
            k + int(sizes[groups[query_rows[block]]].max()) - 1, query_rows[block]
        )
        graph.distances[block], graph.indices[block] = _outside(
            deeper, groups[query_rows[block]], groups, k
        )[0]
    for group in np.unique(groups[query_rows[is_short & is_large]]):
        block, others = is_short & (groups[query_rows] == group), np.flatnonzero(groups != group)
        found = NeighborIndex(rows[others], distance).query(rows[query_rows[block]], k)
        graph.distances[block], graph.indices[block] = found.distances, others[found.indices]
    return graph


def _outside(
    graph: Graph, query_groups: np.ndarray, groups: np.ndarray, k: int
) -> tuple[Graph, np.ndarray]:
    """Keep the first k neighbours from other groups, and mark the rows that have fewer."""
    is_inside = groups[graph.indices] == query_groups[:, None]
    places = np.argsort(is_inside, axis=1, kind="stable")[:, :k]
    kept = Graph(*(np.take_along_axis(part, places, axis=1) for part in graph))
    return kept, (~is_inside).sum(axis=1) < k
