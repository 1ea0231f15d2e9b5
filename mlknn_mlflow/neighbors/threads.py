"""Spread work that releases the GIL over threads."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()
_usable_cores = functools.cache(joblib.cpu_count)  # each call reads control-group files


def thread_count() -> int:
    """Return the number of usable cores, or OMP_NUM_THREADS if that is lower."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return min(int(requested), _usable_cores())
    return _usable_cores()


def run_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed on all threads.

    A call from inside a worker runs inline, so nesting never oversubscribes the cores.
    """
    items = list(items)
    workers = min(len(items), thread_count())
    if workers <= 1 or getattr(_this_thread, "is_worker", False):
        return [function(item) for item in items]
    # A pool per call, because a shared one would not survive a fork.
    with ThreadPoolExecutor(workers, initializer=_mark_as_worker) as pool:
        return list(pool.map(function, items))


def _mark_as_worker() -> None:
    _this_thread.is_worker = True
