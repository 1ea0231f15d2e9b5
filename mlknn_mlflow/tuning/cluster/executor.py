"""Each fold of a trial is a Dask task. A worker keeps the rows and its cache between tasks."""

import copy
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from mlknn_mlflow.errors import ClusterError
from mlknn_mlflow.tuning.cluster.connection import import_distributed, require_usable
from mlknn_mlflow.tuning.cluster.tasks import WHOLE_WORKER, run_task
from mlknn_mlflow.tuning.cluster.workers import Workers
from mlknn_mlflow.tuning.executor import LONGEST_WAIT, Outcome, Task
from mlknn_mlflow.tuning.validation import Validation
from mlknn_mlflow.tuning.workspace import CACHE_BYTES, Workspace

_ATTEMPTS = 5
_CACHE_SHARE_OF_MEMORY = 0.25


@dataclass(eq=False)
class _Job:
    tasks: Sequence[Task]
    is_large: bool
    workers_per_task: int
    futures: list[Any] = field(default_factory=list)
    workers: list[str] = field(default_factory=list)
    """The worker that each of the futures was sent to."""
    seconds_to_gather: float = 10.0

    def release(self) -> None:
        """Let Dask drop the tasks and their results."""
        while self.futures:
            self.futures.pop().release()
        self.workers.clear()


class DaskExecutor:
    """Run trials on a Dask cluster.

    Dask cannot recompute uploaded data, so after any loss all open jobs start again.
    """

    trials_at_once = 10
    """The number of trials is fixed, so that every cluster tries the same configurations."""

    def __init__(self, client: Any, validation: Validation, modules: Sequence[str]) -> None:
        # An adaptive cluster starts a worker only for a task, and keeps a worker that holds a
        # result.
        self._keep_alive_task = client.submit(int, pure=False)
        require_usable(client, modules)
        self._client, self._workers = client, Workers(client, modules)
        self._workers.update()
        self._updated_at, self._losses = time.monotonic(), 0
        self._jobs: list[_Job] = []
        self._next_worker = 0
        ready = self._workers.ready.values()
        self.workers = max(len(ready), 1)
        self.threads = max(sum(facts["nthreads"] for facts in ready), 1)
        limits = filter(None, (facts["memory_limit"] for facts in ready))
        room = min([CACHE_BYTES, *(int(_CACHE_SHARE_OF_MEMORY * limit) for limit in limits)])
        self._workspace = Workspace(validation, room)
        self._uploaded: Any = None
        self._workspaces: dict[str, Any] = {}

    def submit(self, tasks: Sequence[Task], is_large: bool, workers_per_task: int = 1) -> _Job:
        self._jobs.append(_Job(tasks, is_large, workers_per_task))
        self._start_waiting_jobs()
        return self._jobs[-1]

    def poll(self, job: _Job) -> Outcome | None:
        distributed = import_distributed()
        self._follow_workers()
        self._start_waiting_jobs()
        if not job.futures:
            time.sleep(LONGEST_WAIT)
            return None
        try:
            for future in job.futures:
                # This waits. A task's own TimeoutError must not be taken for a wait that ended.
                if isinstance(failure := future.exception(LONGEST_WAIT), TimeoutError):
                    raise RuntimeError(f"The task timed out: {failure}")
            values, seconds = zip(*self._gather(job), strict=True)
            outcome = Outcome(list(values), sum(seconds))
        except TimeoutError:
            return None
        except (CancelledError, OSError, distributed.KilledWorker) as error:
            self._recover_from(error)
            return None
        except Exception as error:
            self._workers.update()  # This raises if the error came from losing the scheduler.
            outcome = Outcome([], 0.0, error)
        self.cancel(job)
        self._losses = 0
        return outcome

    def cancel(self, job: _Job) -> None:
        self._jobs.remove(job)
        job.release()

    def close(self) -> None:
        self._release_futures()
        self._jobs.clear()
        self._keep_alive_task.release()

    def _gather(self, job: _Job) -> list[tuple[Any, float]]:
        """Fetch a job's results, or raise TimeoutError.

        Dask would wait forever if a worker died after it finished a task. The time limit doubles
        with each attempt, so that a large result still arrives over a slow network.
        """
        limit, job.seconds_to_gather = job.seconds_to_gather, 2 * job.seconds_to_gather
        fetch = partial(self._client.gather, job.futures, asynchronous=True)
        return self._client.sync(fetch, callback_timeout=limit)

    def _start_waiting_jobs(self) -> None:
        try:
            for job in self._jobs:
                if not job.futures and self._workers.ready:
                    for number in range(len(job.tasks)):
                        self._start(job, number)
        except Exception as error:  # Dask has many ways to say that a process has just died.
            self._recover_from(error)

    def _start(self, job: _Job, number: int) -> None:
        ready = sorted(self._workers.ready)
        if job.workers_per_task > 1:
            places = range(self._next_worker, self._next_worker + job.workers_per_task)
            self._next_worker += job.workers_per_task
            worker, *helpers = dict.fromkeys(ready[place % len(ready)] for place in places)
        else:
            worker = min(_workers_of_fold(ready, number, len(job.tasks)), key=self._load)
            helpers = []
        future = self._client.submit(
            run_task,
            job.tasks[number],
            self._workspace_on(worker),
            job.is_large,
            helpers,
            key=f"mlknn-{uuid4().hex}",
            workers=[worker],
            resources=WHOLE_WORKER if job.is_large else None,
        )
        job.futures.append(future)
        job.workers.append(worker)

    def _load(self, worker: str) -> float:
        """Count the unfinished tasks of a worker, for each of its threads."""
        sent = (pair for job in self._jobs for pair in zip(job.workers, job.futures, strict=True))
        n_tasks = sum(address == worker and not future.done() for address, future in sent)
        return n_tasks / self._workers.ready[worker]["nthreads"]

    def _workspace_on(self, worker: str) -> Any:
        """Return the future of a worker's own workspace.

        Dask drops spare replicas of shared data, and a worker's cache would be lost with them.
        """
        if self._uploaded is None:  # The other workers then fetch it from this one.
            self._uploaded = self._client.scatter(self._workspace, [worker], hash=False)
        if worker not in self._workspaces:
            self._workspaces[worker] = self._client.submit(
                copy.copy, self._uploaded, workers=[worker], pure=False
            )
        return self._workspaces[worker]

    def _follow_workers(self) -> None:
        if time.monotonic() - self._updated_at > LONGEST_WAIT:
            before = self._workers.ready
            self._workers.update()
            self._updated_at = time.monotonic()
            if gone := before.keys() - self._workers.ready.keys():
                self._start_again(f"the loss of {gone.pop()}")

    def _recover_from(self, error: BaseException) -> None:
        time.sleep(LONGEST_WAIT)  # The scheduler also needs time to notice the loss.
        self._workers.update()
        self._start_again(f"{type(error).__name__}: {error}")

    def _start_again(self, cause: str) -> None:
        self._release_futures()
        self._losses += 1
        if self._losses >= _ATTEMPTS:
            raise ClusterError(
                f"The Dask tasks were restarted {_ATTEMPTS} times, last because of {cause}\n"
                "If the workers' logs mention memory, raise their --memory-limit."
            )

    def _release_futures(self) -> None:
        for job in self._jobs:
            job.release()
        while self._workspaces:
            self._workspaces.popitem()[1].release()
        if self._uploaded is not None:
            self._uploaded.release()
            self._uploaded = None


def _workers_of_fold(workers: list[str], fold: int, n_folds: int) -> list[str]:
    """Send a fold to the same workers in every trial, which cache its neighbour graphs.

    The folds that are left over after an even split may run anywhere, so that no worker is idle.
    """
    n_shares = min(len(workers), n_folds)
    is_left_over = fold >= n_folds - n_folds % n_shares
    return workers if is_left_over else workers[fold % n_shares :: n_shares]
