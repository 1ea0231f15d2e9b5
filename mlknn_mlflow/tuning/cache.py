"""The results of costly stages, kept for other trials."""

import threading
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache
from scipy import sparse

from mlknn_mlflow.stages import Value

CACHE_BYTES = 1_500_000_000


class StageCache:
    """Keeps the most recently used values that fit in `max_bytes`. Safe across threads."""

    def __init__(self, max_bytes: int = CACHE_BYTES) -> None:
        self._sized: LRUCache[str, tuple[Any, int]] = LRUCache(max_bytes, itemgetter(1))
        self._lock = threading.Lock()

    def get(self, key: str, compute: Callable[[], Value]) -> Value:
        with self._lock:
            if key in self._sized:
                return self._sized[key][0]
        value = compute()
        self.put(key, value, bytes_held(value))
        return value

    def put(self, key: str, value: Any, size: int) -> None:
        with self._lock:
            if size <= self._sized.maxsize:
                self._sized[key] = value, size
            else:
                self._sized.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._sized.clear()


def bytes_held(value: Any) -> int:
    """By the arrays and tables in it."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, pd.DataFrame | pd.Series):
        return int(np.sum(value.memory_usage(deep=True)))
    if sparse.issparse(value):
        return value.data.nbytes + value.indices.nbytes + value.indptr.nbytes
    if isinstance(value, dict):
        return bytes_held(list(value.values()))
    if isinstance(value, tuple | list):
        return sum(map(bytes_held, value))
    return bytes_held(vars(value)) if hasattr(value, "__dict__") and not callable(value) else 0
