"""The results of costly stages, kept for other trials."""

import threading
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache

from mlknn_mlflow.stages import Value

CACHE_BYTES = 1_500_000_000


def bytes_held(value: Any) -> int:
    """Add up the arrays and tables in a value, each once."""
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


class StageCache:
    """Keeps the most recently used values that fit in `max_bytes`. Safe across threads.

    No single value may take more than `largest_share` of that room.
    """

    def __init__(
        self,
        max_bytes: int = CACHE_BYTES,
        size_of: Callable[[Any], int] = bytes_held,
        largest_share: float = 1.0,
    ) -> None:
        self._size_of, self._largest = size_of, max_bytes * largest_share
        self._sized: LRUCache[str, tuple[Any, int]] = LRUCache(max_bytes, itemgetter(1))
        self._lock = threading.Lock()

    def get(self, key: str, compute: Callable[[], Value]) -> Value:
        with self._lock:
            if key in self._sized:
                return self._sized[key][0]
        value = compute()
        self.put(key, value, self._size_of(value))
        return value

    def put(self, key: str, value: Any, size: int) -> None:
        with self._lock:
            if size <= self._largest:
                self._sized[key] = value, size
            else:
                self._sized.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._sized.clear()
