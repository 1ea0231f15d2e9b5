"""Calls on a Dask cluster, to functions of one large object that each worker receives once."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any, Self, TypeVar
from uuid import uuid4

from mlknn_mlflow import __version__
from mlknn_mlflow.errors import ClusterError, InputError, import_extra
from mlknn_mlflow.threads import using_threads
from mlknn_mlflow.tuning.placement import Placement, Worker
from mlknn_mlflow.wording import listed

Value = TypeVar("Value")

_SECONDS_TO_CONNECT = 3
_SECONDS_FOR_FIRST_WORKER = 10
_SECONDS_WITHOUT_WORKERS = 120
_SECONDS_BETWEEN_ROLL_CALLS = 0.5
_ATTEMPTS = 5

_logger = logging.getLogger(__name__)


def _distributed() -> Any:
    return import_extra("distributed", "Tuning on a cluster", '"dask[distributed]"')


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """Give a Dask client or None as it is, and for an address a client that is closed again."""
    if not client or not isinstance(client, str):
        yield client or None
        return
    dask = _distributed()
    try:
        own = dask.Client(client, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"No Dask scheduler answers at {client}. Start one with `dask scheduler`, or correct "
            "the address, which looks like tcp://10.0.0.5:8786."
        ) from None
    with own:
        yield own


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
        self._roll_lock, self._closed = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_FOR_FIRST_WORKER)
        except TimeoutError:
            raise InputError(
                f"The Dask scheduler at {self._address} has no workers. "
                f"Start some with `dask worker {self._address}`."
            ) from None
        if faults := self._faults(self._present()) or self._scheduler_faults():
            raise InputError(self._complaint(faults))
        self._call_roll()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._placement.fail(ClusterError("The search has ended."))
        with self._roll_lock:
            self._dismiss(self._placement.workers)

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
            try:
                future.exception()
            finally:
                if future.status != "finished":  # before the next task is given to a dead worker
                    self._check_workers()
            return future, time.perf_counter() - started

    def insist(self, job: Callable[[], Value]) -> Value:
        """Repeat a job whose worker was lost."""
        for _ in range(_ATTEMPTS):
            with suppress(CancelledError, _distributed().KilledWorker):
                return job()
        raise ClusterError(
            f"One task lost its Dask worker {_ATTEMPTS} times. If the workers' logs speak of "
            "memory, raise their --memory-limit."
        )

    def _watch(self) -> None:
        staffed_at = time.monotonic()
        while not self._closed.wait(_SECONDS_BETWEEN_ROLL_CALLS):
            self._check_workers()
            if self._placement.workers:
                staffed_at = time.monotonic()
            elif time.monotonic() - staffed_at > _SECONDS_WITHOUT_WORKERS:
                problem = f"The Dask scheduler at {self._address} has no workers left."
                self._placement.fail(ClusterError(problem))

    def _check_workers(self) -> None:
        if self._client.status != "running":
            problem = f"The Dask scheduler at {self._address} has stopped answering."
            self._placement.fail(ClusterError(problem))
            return
        try:
            self._call_roll()
        except Exception:  # a worker may die at any point of it; the next call will tell
            _logger.debug("The roll call of the workers failed.", exc_info=True)

    def _call_roll(self) -> None:
        with self._roll_lock:
            if self._closed.is_set():
                return
            present, before = self._present(), self._placement.workers
            kept = [w for w in before if w.address in present and _is_alive(w.data)]
            self._placement.update(kept)
            self._dismiss([worker for worker in before if worker not in kept])
            known = self._unfit | {worker.address for worker in kept}
            new = {address: facts for address, facts in present.items() if address not in known}
            if new:
                self._placement.update(kept + self._enlist(new))

    def _enlist(self, new: dict[str, Any]) -> list[Worker]:
        if faults := self._faults(new):
            _logger.warning("%s The search goes on with the others.", self._complaint(faults))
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

    def _present(self) -> dict[str, Any]:
        return self._client.scheduler_info(n_workers=-1)["workers"]

    def _faults(self, workers: dict[str, Any]) -> dict[str, str]:
        """Asked with a function of the standard library, which even an unfit worker can run."""
        faults: dict[str, str] = {}
        for name in self._probes():
            answers = self._client.run(resolve_name, name, workers=list(workers), on_error="return")
            for address, answer in answers.items():
                if fault := _fault(name, answer):
                    title = f"worker {workers[address]['name']}".removesuffix(f" {address}")
                    faults.setdefault(address, f"{title} at {address} {fault}")
        return faults

    def _scheduler_faults(self) -> dict[str, str]:
        """The scheduler unpickles each task to plan it."""
        for name in self._probes()[:2]:
            try:
                answer = self._client.run_on_scheduler(resolve_name, name)
            except ImportError as error:
                answer = error
            if fault := _fault(name, answer):
                return {self._address: f"scheduler at {self._address} {fault}"}
        return {}

    def _probes(self) -> list[str]:
        return [_VERSION, *(f"{module}:__name__" for module in self._modules)]

    def _complaint(self, faults: dict[str, str]) -> str:
        first, *others = faults
        also = f" Also unfit: {listed(others)}." if others else ""
        return (
            f"The Dask {faults[first]}.{also} Install mlknn-mlflow {__version__} there, "
            "with the same extras as here."
        )


_VERSION = "mlknn_mlflow:__version__"


def _fault(probe: str, answer: Any) -> str | None:
    if isinstance(answer, ImportError):
        return f"cannot import {answer.name or probe.partition(':')[0]}"
    if isinstance(answer, BaseException):
        raise answer
    return f"has mlknn-mlflow {answer}" if probe == _VERSION and answer != __version__ else None


def _is_alive(future: Any) -> bool:
    return future.status in ("pending", "finished")


def _call(function: Callable[..., Value], threads: int, *arguments: Any) -> Value:
    with using_threads(threads):
        return function(*arguments)
