"""Running a search so that an interruption or a deadline never waits for a long trial."""

import math
import time
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from threading import Thread

from threadpoolctl import threadpool_limits

from mlknn_mlflow.tuning.search import Search, Trial

_LONGEST_WAIT = 0.5  # a signal that another thread received is noticed only between waits


def run_until(search: Search, deadline: float = math.inf) -> Iterator[Trial]:
    """Record and yield each trial. Past the deadline (of `time.monotonic`), one full score will do.

    Trials are computed on another thread, since a compiled kernel cannot be interrupted. One that
    is abandoned runs to its end there, and is never recorded.
    """
    wanted: SimpleQueue[bool] = SimpleQueue()
    results: SimpleQueue[Trial | BaseException | None] = SimpleQueue()

    def compute() -> None:
        trials = search.run()
        try:
            while wanted.get():
                results.put(next(trials, None))
        except BaseException as error:
            results.put(error)

    def is_over() -> bool:
        search.out_of_time = time.monotonic() > deadline
        return search.out_of_time and search.has_winner()

    Thread(target=compute, daemon=True).start()
    wanted.put(True)
    try:
        with threadpool_limits(1, "blas"):  # our own threads fill the cores
            while not is_over():
                try:
                    result = results.get(timeout=_LONGEST_WAIT)
                except Empty:
                    continue
                if isinstance(result, BaseException):
                    raise result
                if result is None:
                    return
                search.record(result)
                wanted.put(True)
                yield result
    finally:
        wanted.put(False)
