"""Track the workers that can take tasks, while they join and leave the cluster."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from mlknn_mlflow.errors import ClusterError
from mlknn_mlflow.tuning.cluster.connection import fault_message, worker_faults, workers_of
from mlknn_mlflow.tuning.cluster.tasks import prepare_worker

_SECONDS_WITHOUT_WORKERS = 120
_SECONDS_PAUSED = 10

_logger = logging.getLogger(__name__)


class Workers:
    def __init__(self, client: Any, modules: Sequence[str]) -> None:
        self._client, self._modules, self._address = client, modules, client.scheduler.address
        self.ready: dict[str, Any] = {}
        """The scheduler's information about each worker, by address."""
        self._is_usable: dict[str, bool] = {}
        self._active_at: dict[str, float] = {}
        self._last_ready_at = time.monotonic()

    def update(self) -> None:
        if self._client.status != "running":
            raise ClusterError(f"The Dask scheduler at {self._address} has stopped answering.")
        problem = ""
        try:
            present = workers_of(self._client)
            if new := {at: facts for at, facts in present.items() if at not in self._is_usable}:
                self._check_and_prepare(new)
            self.ready = {at: facts for at, facts in present.items() if self._is_ready(at, facts)}
        # A process may die at any moment. The next call will notice that.
        except Exception as error:
            problem = f" The last problem was: {error!r}"
        if self.ready:
            self._last_ready_at = time.monotonic()
        elif time.monotonic() - self._last_ready_at > _SECONDS_WITHOUT_WORKERS:
            raise ClusterError(
                f"The Dask scheduler at {self._address} has no workers left.{problem}"
            )

    def _check_and_prepare(self, new: dict[str, Any]) -> None:
        if faults := worker_faults(self._client, new, self._modules):
            _logger.warning("%s The search continues with the others.", fault_message(faults))
        if usable := [address for address in new if address not in faults]:
            self._client.run(prepare_worker, workers=usable)
        self._is_usable |= {address: address in usable for address in new}

    def _is_ready(self, address: str, facts: dict[str, Any]) -> bool:
        """Tell whether a worker takes tasks. Dask pauses a worker that is short of memory."""
        if facts["status"] == "running" or facts["metrics"]["task_counts"].get("executing"):
            self._active_at[address] = time.monotonic()
        idle = time.monotonic() - self._active_at.get(address, -_SECONDS_PAUSED)
        return self._is_usable[address] and idle < _SECONDS_PAUSED
