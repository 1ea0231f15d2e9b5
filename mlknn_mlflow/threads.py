"""Spread work over threads, and over the workers of a cluster if there is one."""

import functools
import math
import os
import threading
import timeit
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol

import joblib
import numpy as np

_LEAST_SECONDS_PER_THREAD = 1e-3  # Starting a thread does not pay for less work than this.


class Helpers(Protocol):
    """Other processes that can take a share of the rows."""

    def __call__[Result](
        self, function: Callable[[np.ndarray], Result], rows: np.ndarray
    ) -> list[Result]:
        """Call the function on consecutive chunks of the rows."""


class _ThisThread(threading.local):
    allowance: int | None = None
    helpers: Helpers | None = None


_this_thread = _ThisThread()
# The result is cached, because each call reads the control-group files.
_usable_cores = functools.cache(joblib.cpu_count)


def thread_count() -> int:
    """Return the number of threads: the current limit, or the cores up to OMP_NUM_THREADS."""
    if _this_thread.allowance:
        return _this_thread.allowance
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        return min(int(requested), _usable_cores())
    return _usable_cores()


@contextmanager
def using_threads(count: int, helpers: Helpers | None = None) -> Iterator[None]:
    """Give the calling thread's work this many threads, and these helpers for `share_rows`."""
    before = _this_thread.allowance, _this_thread.helpers
    _this_thread.allowance, _this_thread.helpers = count, helpers
    try:
        yield
    finally:
        _this_thread.allowance, _this_thread.helpers = before


def share_rows[Result](
    function: Callable[[np.ndarray | None], Result], n_rows: int, positions: np.ndarray | None
) -> list[Result]:
    """Call a function on the rows at these positions, in chunks if there are helpers.

    None stands for all rows. Without helpers, the function gets `positions` as they are.
    """
    if _this_thread.helpers is None:
        return [function(positions)]
    return _this_thread.helpers(function, np.arange(n_rows) if positions is None else positions)


def seconds_on_one_thread(work: Callable[[], object]) -> float:
    """Time the faster of two calls, because the first one may have to compile."""
    with using_threads(1):
        return min(timeit.repeat(work, number=1, repeat=2))


def run_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed on all threads.

    A call from inside a worker runs inline, so nesting never oversubscribes the cores.
    """
    items = list(items)
    workers = min(len(items), thread_count())
    if workers <= 1:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    places = iter(range(len(items)))  # All threads share this iterator, so each item is taken once.

    @using_threads(1)
    def work() -> None:
        try:
            for place in places:
                results[place] = function(items[place])
        finally:
            # After an error, emptying the iterator stops the other threads too.
            deque(places, maxlen=0)

    # The calling thread works too, because a sleeping core is slow to wake. A new pool for each
    # call also works after a fork.
    with ThreadPoolExecutor(workers - 1) as pool:
        helpers = [pool.submit(work) for _ in range(workers - 1)]
        work()
    for helper in helpers:
        helper.result()
    return [results[place] for place in range(len(items))]


def threads_worth_using(seconds: float) -> int:
    """Return how many threads are worth starting for work that takes one thread this long."""
    return max(1, min(thread_count(), int(seconds / _LEAST_SECONDS_PER_THREAD)))


def run_in_blocks(
    function: Callable[[slice], None], n_rows: int, seconds_per_row: float, most_rows: int = 512
) -> None:
    """Call ``function`` on slices that cover the rows, on threads if that pays."""
    threads = threads_worth_using(n_rows * seconds_per_row)
    count = min(n_rows, threads * math.ceil(n_rows / (threads * most_rows)))
    blocks = [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
    run_parallel(function, blocks)


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield the items while another thread computes the next one. No item may be None."""
    if thread_count() == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
