"""Calls on a Dask cluster, to functions of one large object that each worker receives once."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, Self, TypeVar
from uuid import uuid4

from mlknn_mlflow.errors import ClusterError
from mlknn_mlflow.threads import using_threads
from mlknn_mlflow.tuning.cluster.connection import (
    complaint,
    import_distributed,
    require_fit,
    worker_faults,
    workers_of,
)
from mlknn_mlflow.tuning.cluster.placement import Placement, Worker

Value = TypeVar("Value")

_SECONDS_WITHOUT_WORKERS = 120
_SECONDS_BETWEEN_ROLL_CALLS = 0.5
_SECONDS_PAUSED = 10
_ATTEMPTS = 5

_logger = logging.getLogger(__name__)


class Cluster:
    """Follows the workers as they come and go.

    Each worker keeps `settle_in(shared, its memory limit)` under a key of its own. Dask would drop
    the replicas of a broadcast object whenever they are idle, and with them their caches.
    """

    def __init__(
        self, client: Any, shared: Any, settle_in: Callable[[Any, int], Any], modules: list[str]
    ) -> None:
        self._client, self._shared, self._settle_in = client, shared, settle_in
        self._modules, self._address = modules, client.scheduler.address
        self._placement, self._unfit = Placement(), set[str]()
        self._problem: Exception | None = None
        self._roll_lock, self._closed = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        require_fit(self._client, self._modules)
        self._call_roll()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._placement.fail(ClusterError("The search has ended."))
        self._dismiss(self._placement.workers)

    def drop_waiting(self) -> None:
        self._placement.fail(ClusterError("The call is no longer wanted."), for_good=False)

    def worker_count(self) -> int:
        return len(self._placement.workers)

    def thread_count(self) -> int:
        return sum(worker.threads for worker in self._placement.workers)

    def run(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        stages: Sequence[Hashable] = (),
        alone: bool = False,
    ) -> tuple[Any, float]:
        """Call `function(shared, *arguments)`, and give its finished Dask future and its seconds.

        `stages` name what the call leaves on its worker, or reuses there. With `alone` it gets all
        of a worker's threads and memory. Call this within `insist`.
        """
        with self._placement.turn(stages, alone) as worker:
            started, threads = time.perf_counter(), worker.threads if alone else 1
            future = self._client.submit(
                _call,
                *(function, threads, worker.data, *arguments),
                key=f"{function.__name__}-{uuid4().hex}",
                workers=[worker.address],
            )
            future.exception()  # waits
            return future, time.perf_counter() - started

    def insist(self, job: Callable[[], Value]) -> Value:
        """Repeat a job whose worker was lost."""
        for _ in range(_ATTEMPTS):
            try:
                return job()
            except ClusterError:
                raise
            except (CancelledError, OSError, import_distributed().KilledWorker) as error:
                cause = error
                self._check_workers()
        raise ClusterError(
            f"One task failed or lost its Dask worker {_ATTEMPTS} times, last with "
            f"{type(cause).__name__}: {cause}\nIf the workers' logs speak of memory, raise their "
            "--memory-limit."
        ) from cause

    def _watch(self) -> None:
        staffed_at = time.monotonic()
        while not self._closed.wait(_SECONDS_BETWEEN_ROLL_CALLS):
            self._check_workers()
            if self._placement.workers:
                staffed_at = time.monotonic()
            elif time.monotonic() - staffed_at > _SECONDS_WITHOUT_WORKERS:
                problem = f"The Dask scheduler at {self._address} has no workers left."
                problem += f" The last problem was: {self._problem!r}" if self._problem else ""
                self._placement.fail(ClusterError(problem))

    def _check_workers(self) -> None:
        if self._client.status != "running":
            problem = f"The Dask scheduler at {self._address} has stopped answering."
            self._placement.fail(ClusterError(problem))
            return
        try:
            self._call_roll()
        except Exception as error:  # a worker may die at any point of it; the next call will tell
            self._problem = error

    def _call_roll(self) -> None:
        with self._roll_lock:
            if self._closed.is_set():
                return
            present, before = workers_of(self._client), self._placement.workers
            kept = [w for w in before if w.address in present and _is_able(w, present[w.address])]
            self._placement.update(kept)
            self._dismiss([worker for worker in before if worker not in kept])
            known = self._unfit | {worker.address for worker in kept}
            new = {
                address: facts
                for address, facts in present.items()
                if address not in known and facts["status"] == "running"
            }
            if new:
                self._placement.update(kept + self._enlist(new))

    def _enlist(self, new: dict[str, Any]) -> list[Worker]:
        if faults := worker_faults(self._client, new, self._modules):
            _logger.warning("%s The search goes on with the others.", complaint(faults))
            self._unfit |= faults.keys()
        fit = {address: facts for address, facts in new.items() if address not in faults}
        if not fit:
            return []
        # One upload; the workers then fetch it from each other.
        source = self._client.scatter(self._shared, workers=list(fit)[:1], hash=False)
        settle = partial(self._client.submit, self._settle_in, source, pure=False)
        return [
            Worker(
                address, facts["nthreads"], settle(facts["memory_limit"] or 0, workers=[address])
            )
            for address, facts in fit.items()
        ]

    def _dismiss(self, workers: list[Worker]) -> None:
        """Cancelling a worker's data also cancels the tasks that would wait for it for ever."""
        if workers and self._client.status == "running":
            self._client.cancel([worker.data for worker in workers])


def _is_able(worker: Worker, facts: dict[str, Any]) -> bool:
    """Dask pauses a worker that is short of memory: it ends its running tasks, and starts none."""
    if facts["status"] == "running" or facts["metrics"]["task_counts"].get("executing"):
        worker.able_at = time.monotonic()
    is_stalled = time.monotonic() - worker.able_at > _SECONDS_PAUSED
    return worker.data.status in ("pending", "finished") and not is_stalled


def _call(function: Callable[..., Value], threads: int, *arguments: Any) -> Value:
    with using_threads(threads):
        return function(*arguments)
