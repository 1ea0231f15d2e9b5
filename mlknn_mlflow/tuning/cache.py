"""The expensive steps of earlier trials, kept for later ones."""

import threading
from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache

from mlknn_mlflow.model.cache import Cache


def bytes_held(value: object) -> int:
    """Add up the sizes of the arrays and tables inside a value. Each counts once."""
    total, waiting, seen = 0, [value], set()
    while waiting:
        part = waiting.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, np.ndarray):
            total += part.nbytes
        elif isinstance(part, pd.DataFrame | pd.Series):
            total += int(np.sum(part.memory_usage(deep=True)))
        elif isinstance(part, dict | tuple | list):
            waiting += part.values() if isinstance(part, dict) else part
        elif hasattr(part, "__dict__") and not callable(part):
            waiting.append(vars(part))
    return total


class Memory:
    """Keeps the most recently used values that fit in `max_bytes`. Threads may share it.

    A value that would take more than `largest_share` of that room is not kept.
    """

    def __init__(self, max_bytes: int, largest_share: float = 1.0) -> None:
        self._largest = max_bytes * largest_share
        self._values: LRUCache[Hashable, tuple[Any, int]] = LRUCache(max_bytes, itemgetter(1))
        self._lock = threading.Lock()
        self._key_locks: dict[Hashable, threading.Lock] = {}

    def get[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:  # A thread waits for a value that another thread is already computing.
            with self._lock:
                if key in self._values:
                    return self._values[key][0]
            value = compute()
            if (size := bytes_held(value)) < self._largest:
                with self._lock:
                    self._values[key] = value, size
            return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()


class RowsCache(Cache):
    """The part of a `Memory` that belongs to one set of rows, such as a fold's training rows."""

    def __init__(self, memory: Memory, rows: Hashable, neighbor_depth: int = 0) -> None:
        self._memory, self._rows, self.neighbor_depth = memory, rows, neighbor_depth

    def get[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        return self._memory.get((self._rows, key), compute)
