"""Lets the fits of one search share their expensive stages."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from mlknn_mlflow.neighbors import Graph

Value = TypeVar("Value")


class Cache:
    """Keeps the most recently used values that fit in `max_bytes`. Safe across threads."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = self._room = max_bytes
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self._turns: dict[Hashable, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty."""
        return Cache, (self._max_bytes,)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._room = self._max_bytes

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._turns.setdefault(key, threading.Lock()):  # a second caller waits for the first
            return self._get(key, compute)

    def _get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        value = compute()
        size = _bytes_held(value)
        with self._lock:
            self._entries[key] = (value, size)
            self._room -= size
            while self._room < 0:
                self._room += self._entries.popitem(last=False)[1][1]
        return value


def _bytes_held(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if sparse.issparse(value):
        return value.data.nbytes + value.indices.nbytes + value.indptr.nbytes
    if isinstance(value, dict):
        return _bytes_held(list(value.values()))
    if isinstance(value, tuple | list):
        return sum(map(_bytes_held, value))
    return _bytes_held(vars(value)) if hasattr(value, "__dict__") else 0


class Memo:
    """One set of rows' view of a cache. Without a cache, every stage is simply computed.

    `depth` is how many neighbours to find when fewer are asked for: a graph at the largest k
    serves every smaller one. `graph` is these rows' neighbours, if they were found elsewhere.
    """

    def __init__(
        self,
        cache: Cache | None = None,
        rows: Hashable = None,
        depth: int = 0,
        graph: Graph | None = None,
    ) -> None:
        self._cache, self._rows, self.depth, self.graph = cache, rows, depth, graph

    def __call__(self, stage: Hashable, compute: Callable[[], Value]) -> Value:
        """`stage` must name every parameter that the result depends on."""
        return self._cache.get((self._rows, stage), compute) if self._cache else compute()
