"""Where a search's stages are computed; by default on this machine."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple, Protocol

from mlknn_mlflow.stages import Stage, compute
from mlknn_mlflow.threads import run_parallel, thread_count
from mlknn_mlflow.tuning.cache import StageCache

LONGEST_WAIT = 0.5  # a signal that another thread received is noticed only between waits


class Computed(NamedTuple):
    values: list[Any]
    seconds: float
    error: BaseException | None = None


class Executor(Protocol):
    trials_at_once: int
    workers: int
    threads: int

    def submit(self, stages: Sequence[Stage[Any]], is_large: bool) -> Any:
        """Start a job. Large stages each get a whole machine, and little of them is kept."""

    def poll(self, job: Any) -> Computed | None:
        """Wait for it, but only for a moment."""

    def cancel(self, job: Any) -> None: ...


class LocalExecutor:
    """Works on another thread, so that neither Ctrl-C nor a deadline waits for a kernel."""

    trials_at_once = workers = 1

    def __init__(self) -> None:
        self.threads, self._cache = thread_count(), StageCache()
        # Finalists often have the same trees or ridge, which take long but need little room.
        self._of_large_jobs = StageCache(largest_share=0.02)

    def submit(self, stages: Sequence[Stage[Any]], is_large: bool) -> Future[Computed]:
        job: Future[Computed] = Future()
        threading.Thread(
            target=lambda: job.set_result(self._compute(stages, is_large)), daemon=True
        ).start()
        return job

    def poll(self, job: Future[Computed]) -> Computed | None:
        return job.result() if wait([job], LONGEST_WAIT).done else None

    def cancel(self, job: Future[Computed]) -> None:
        """A thread cannot be stopped, so the job runs to its end unheeded."""

    def _compute(self, stages: Sequence[Stage[Any]], is_large: bool) -> Computed:
        started = time.perf_counter()
        try:
            if is_large:
                self._cache.clear()
                values = [compute(stage, self._of_large_jobs) for stage in stages]
            else:
                values = run_parallel(partial(compute, cache=self._cache), stages)
        except BaseException as error:
            return Computed([], time.perf_counter() - started, error)
        return Computed(values, time.perf_counter() - started)
