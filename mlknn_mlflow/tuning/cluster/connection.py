"""Connect to a Dask cluster, and check at once that it can run this package's tasks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

# This uses only the standard library, so that a worker without this package can run it.
from pkgutil import resolve_name
from typing import Any

from mlknn_mlflow import __version__
from mlknn_mlflow.errors import InputError, import_extra
from mlknn_mlflow.wording import listed

_SECONDS_TO_CONNECT = 3
_SECONDS_FOR_FIRST_WORKER = 10
_SECONDS_FOR_ORDERED_WORKER = 600
_VERSION = "mlknn_mlflow:__version__"
_TASKS = "mlknn_mlflow.tuning.cluster.tasks"

Faults = dict[str, str]
"""For the address of each unusable process, its name and what it lacks."""


def import_distributed() -> Any:
    return import_extra("distributed", "Tuning on a cluster", '"dask[distributed]"')


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """Yield the given client or None. For an address, open a client and close it afterwards."""
    if not client or not isinstance(client, str):
        yield client or None
        return
    distributed = import_distributed()
    try:
        opened = distributed.Client(client, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except OSError, ValueError:
        raise InputError(
            f"No Dask scheduler answers at {client}. Start one with `dask scheduler`, or correct "
            "the address, which looks like tcp://HOST:8786."
        ) from None
    with opened:
        yield opened


def workers_of(client: Any) -> dict[str, Any]:
    info = client.scheduler_info(n_workers=-1)
    if len(info["workers"]) != info["n_workers"]:  # Dask has returned an outdated summary.
        raise ConnectionError("The scheduler did not list its workers.")
    return info["workers"]


def require_usable(client: Any, modules: Sequence[str]) -> None:
    address = client.scheduler.address
    if not _gets_worker(client, _SECONDS_FOR_FIRST_WORKER):
        # Workers may have been requested but not started yet, as in a batch queue.
        is_ordered = getattr(client.cluster, "requested", None)
        if not (is_ordered and _gets_worker(client, _SECONDS_FOR_ORDERED_WORKER)):
            raise InputError(
                f"The Dask scheduler at {address} has no workers. "
                f"Start some with `dask worker {address}`."
            )
    faults = worker_faults(client, workers_of(client), modules)
    if faults := faults or _scheduler_faults(client):
        raise InputError(fault_message(faults))


def _gets_worker(client: Any, seconds: float) -> bool:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError:
        return False
    return True


def worker_faults(client: Any, workers: dict[str, Any], modules: Sequence[str]) -> Faults:
    faults: Faults = {}
    for probe in _probes(modules):
        answers = client.run(resolve_name, probe, workers=list(workers), on_error="return")
        for address, answer in answers.items():
            if fault := _fault(probe, answer):
                title = f"worker {workers[address]['name']}".removesuffix(f" {address}")
                faults.setdefault(address, f"{title} at {address} {fault}")
    return faults


def fault_message(faults: Faults) -> str:
    first, *others = faults
    also = f" These have faults too: {listed(others)}." if others else ""
    return (
        f"The Dask {faults[first]}.{also} Install mlknn-mlflow {__version__} there, with the same "
        "extras as here."
    )


def _scheduler_faults(client: Any) -> Faults:
    """Check the scheduler too, because it unpickles each task in order to plan it."""
    address = client.scheduler.address
    for probe in _probes([]):
        try:
            answer = client.run_on_scheduler(resolve_name, probe)
        except Exception as error:  # A broken installation can raise any kind of error.
            answer = error
        if fault := _fault(probe, answer):
            return {address: f"scheduler at {address} {fault}"}
    return {}


def _probes(modules: Sequence[str]) -> list[str]:
    return [_VERSION, *(f"{module}:__name__" for module in (_TASKS, *modules))]


def _fault(probe: str, answer: Any) -> str | None:
    # The process is gone, which does not mean that its environment is wrong.
    if isinstance(answer, OSError):
        return None
    if isinstance(answer, Exception):
        return f"cannot import {probe.partition(':')[0]} ({answer})"
    return f"has mlknn-mlflow {answer}" if probe == _VERSION and answer != __version__ else None
