"""Where the work of a search is done. By default, that is on this machine."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, Protocol

from mlknn_mlflow.threads import run_parallel, thread_count
from mlknn_mlflow.tuning.validation import Validation
from mlknn_mlflow.tuning.workspace import Workspace

LONGEST_WAIT = 0.5
"""A signal that arrives on another thread is noticed only between two waits."""

Task = Callable[[Workspace], Any]
"""The work on one fold, or the refit."""


class Outcome(NamedTuple):
    values: list[Any]
    """What each task of a job returned."""
    seconds: float
    error: BaseException | None = None


class Executor(Protocol):
    trials_at_once: int
    workers: int
    threads: int

    def submit(self, tasks: Sequence[Task], is_large: bool, workers_per_task: int = 1) -> Any:
        """Start a job. A large task gets all threads of a machine, and perhaps other workers."""

    def poll(self, job: Any) -> Outcome | None:
        """Wait a moment for a job to end. Return None if it has not."""

    def cancel(self, job: Any) -> None: ...


class LocalExecutor:
    """Works on another thread, so that neither Ctrl-C nor a deadline has to wait for a kernel."""

    trials_at_once = workers = 1

    def __init__(self, validation: Validation) -> None:
        self.threads, self._workspace = thread_count(), Workspace(validation)

    def submit(
        self, tasks: Sequence[Task], is_large: bool, workers_per_task: int = 1
    ) -> Future[Outcome]:
        job: Future[Outcome] = Future()
        thread = threading.Thread(target=lambda: job.set_result(self._run(tasks, is_large)))
        thread.daemon = True
        thread.start()
        return job

    def poll(self, job: Future[Outcome]) -> Outcome | None:
        return job.result() if wait([job], LONGEST_WAIT).done else None

    def cancel(self, job: Future[Outcome]) -> None:
        """Give up a job.

        A thread cannot be stopped, so the job runs to its end and is then ignored.
        """

    def _run(self, tasks: Sequence[Task], is_large: bool) -> Outcome:
        started = time.perf_counter()
        try:
            if is_large:
                values = [task(self._workspace) for task in tasks]
            else:
                values = run_parallel(lambda task: task(self._workspace), tasks)
        except BaseException as error:
            return Outcome([], time.perf_counter() - started, error)
        return Outcome(values, time.perf_counter() - started)
