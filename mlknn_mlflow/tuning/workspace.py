"""The work of a search: fitting and scoring a classifier on a fold, with a cache for all trials."""

import copy
import threading
from collections.abc import Callable, Hashable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache
from scipy import sparse

from mlknn_mlflow.metrics import Evaluation, Predictions, metrics_of
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.cache import Cache
from mlknn_mlflow.schema.rows import Rows
from mlknn_mlflow.tuning.validation import Validation

CACHE_BYTES = 1_500_000_000
# The finalists often share a graph, trees or a ridge. Anything larger would only fill the memory.
_LARGEST_SHARE_OF_LARGE_FITS = 0.1
_MOST_OUT_OF_SAMPLE_CANDIDATES = 1_000_000  # The report needs no more.


class Refit(NamedTuple):
    model: MultiLabelClassifier
    test_predictions: Predictions
    out_of_sample: Evaluation | None
    """Sampled training rows, each predicted without itself. None if no threshold is tuned."""


class Workspace:
    """The rows of a search, with a cache. Each worker of a cluster has its own copy."""

    def __init__(self, validation: Validation, cache_bytes: int = CACHE_BYTES) -> None:
        self._validation, self._cache_bytes = validation, cache_bytes
        self._memory = Memory(cache_bytes)
        self._memory_of_large_fits = Memory(cache_bytes, _LARGEST_SHARE_OF_LARGE_FITS)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the rows without the cache."""
        return Workspace, (self._validation, self._cache_bytes)

    def __sizeof__(self) -> int:
        """Tell Dask how much memory this takes."""
        return bytes_held(self._validation)

    def score_fold(
        self, model: MultiLabelClassifier, fold: int | None, neighbor_depth: int = 0
    ) -> dict[str, float]:
        """Fit on a fold's training rows, and score the other rows. None is the screening sample."""
        validation, memory = self._validation, self._memory
        split = validation.sample if fold is None else validation.folds[fold]
        assert split is not None
        if validation.sample and fold is not None:
            self._memory.clear()
            memory = self._memory_of_large_fits
        train, held = split
        fit_cache = RowsCache(memory, (fold, "train"), neighbor_depth)
        predict_cache = RowsCache(memory, (fold, "held"))

        X, y = fit_cache.get("rows", partial(self._take, train))
        groups = fit_cache.get("groups", partial(validation.fit_groups, train))
        model = copy.copy(model).fit(X, y, validation.schema, groups, cache=fit_cache)
        X, y = predict_cache.get("rows", partial(self._take, held))
        return metrics_of(Evaluation(y, model.predictions(X, predict_cache)))

    def refit(self, model: MultiLabelClassifier) -> Refit:
        """Fit on all training rows, and predict the test rows."""
        self._memory.clear()
        self._memory_of_large_fits.clear()
        validation = self._validation
        out_of_sample = model.fit_and_evaluate(
            validation.rows, validation.labels, validation.schema, validation.fit_groups()
        )
        if out_of_sample:
            out_of_sample = out_of_sample.sample(_MOST_OUT_OF_SAMPLE_CANDIDATES)
        return Refit(model, model.predictions(validation.test_rows), out_of_sample)

    def _take(self, positions: np.ndarray) -> tuple[Rows, sparse.csr_array]:
        return self._validation.rows.take(positions), self._validation.labels[positions]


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
    """Keep the most recently used values that fit in `max_bytes`. Threads may share it.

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
