"""Each costly stage is a Dask task, named by its key. Dask shares it and decides where it runs."""

import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from mlknn_mlflow.errors import ClusterError
from mlknn_mlflow.stages import Given, Stage
from mlknn_mlflow.tuning.cache import CACHE_BYTES, StageCache, bytes_held
from mlknn_mlflow.tuning.cluster.connection import import_distributed, require_fit
from mlknn_mlflow.tuning.cluster.tasks import WHOLE_WORKER, StageResult, Task, cut_off
from mlknn_mlflow.tuning.cluster.workers import Workers
from mlknn_mlflow.tuning.executor import LONGEST_WAIT, Computed

_ATTEMPTS = 5


@dataclass(eq=False)
class _Job:
    stages: Sequence[Stage[Any]]
    is_large: bool
    futures: list[Any] = field(default_factory=list)
    new_stages: dict[str, Any] = field(default_factory=dict)
    """The futures of those that no job had submitted before."""


class DaskExecutor:
    """Dask cannot recompute uploaded data, so after any loss the open jobs start afresh."""

    trials_at_once = 10  # not by the cluster's size, so that every cluster tries the same points

    def __init__(self, client: Any, modules: Sequence[str]) -> None:
        # An adaptive cluster starts a worker only for a task, and keeps one that holds a result.
        self._demand = client.submit(int, pure=False)
        require_fit(client, modules)
        self._client, self._workers = client, Workers(client, modules)
        self._workers.update()
        self._updated_at, self._losses = time.monotonic(), 0
        self._jobs: list[_Job] = []
        able = self._workers.able.values()
        self.workers = max(len(able), 1)
        self.threads = max(sum(facts["nthreads"] for facts in able), 1)
        rooms = (
            min(CACHE_BYTES, (facts["memory_limit"] or 0) // 4 or CACHE_BYTES) for facts in able
        )
        self._kept = StageCache(sum(rooms) or CACHE_BYTES, lambda future: 0)  # until it is computed
        self._uploads: dict[str, Any] = {}
        self._attempt = uuid4().hex

    def submit(self, stages: Sequence[Stage[Any]], is_large: bool) -> _Job:
        if is_large:
            self._kept.clear()
        self._jobs.append(_Job(stages, is_large))
        self._start_waiting_jobs()
        return self._jobs[-1]

    def poll(self, job: _Job) -> Computed | None:
        distributed = import_distributed()
        self._follow_workers()
        self._start_waiting_jobs()
        if not job.futures:
            time.sleep(LONGEST_WAIT)
            return None
        try:
            for future in job.futures:
                future.exception(LONGEST_WAIT)  # waits
            computed = self._account(job, self._client.gather(job.futures))
        except TimeoutError:
            return None
        except (CancelledError, OSError, distributed.KilledWorker) as error:
            self._recover_from(error)
            return None
        except Exception as error:
            self._workers.update()  # it may be the scheduler's end
            computed = Computed([], 0.0, error)
        self.cancel(job)
        self._losses = 0
        return computed

    def cancel(self, job: _Job) -> None:
        """Dask drops a task once no future and no other task needs it."""
        self._jobs.remove(job)
        job.futures, job.new_stages = [], {}

    def close(self) -> None:
        self._forget()
        self._jobs.clear()
        self._demand.release()

    def _account(self, job: _Job, outputs: list[StageResult]) -> Computed:
        expenses = {key: each for output in outputs for key, each in output.expenses.items()}
        own = {key: expenses[key] for key in job.new_stages.keys() & expenses.keys()}
        for key in () if job.is_large else own.keys() - (stage.key for stage in job.stages):
            self._kept.put(key, job.new_stages[key], own[key].bytes)
        seconds = sum(expense.seconds for expense in own.values())
        return Computed([output.value for output in outputs], seconds)

    def _follow_workers(self) -> None:
        if time.monotonic() - self._updated_at > LONGEST_WAIT:
            before = self._workers.able
            self._workers.update()
            self._updated_at = time.monotonic()
            if gone := before.keys() - self._workers.able.keys():
                self._start_afresh(f"the loss of {gone.pop()}")

    def _start_afresh(self, cause: str) -> None:
        self._forget()
        self._losses += 1
        if self._losses >= _ATTEMPTS:
            raise ClusterError(
                f"One task failed or lost its Dask worker {_ATTEMPTS} times, last with {cause}\n"
                "If the workers' logs speak of memory, raise their --memory-limit."
            )

    def _forget(self) -> None:
        self._kept.clear()
        self._uploads, self._attempt = {}, uuid4().hex
        for job in self._jobs:
            job.futures, job.new_stages = [], {}

    def _start_waiting_jobs(self) -> None:
        try:
            for job in self._jobs:
                if not job.futures and self._workers.able:
                    job.futures = [self._submit(stage, job) for stage in job.stages]
        except Exception as error:  # Dask has many ways to say that a process has just died
            self._recover_from(error)

    def _recover_from(self, error: BaseException) -> None:
        time.sleep(LONGEST_WAIT)  # for the scheduler to notice too
        self._workers.update()
        self._start_afresh(f"{type(error).__name__}: {error}")

    def _future(self, stage: Stage[Any], job: _Job) -> Any:
        if isinstance(stage, Given):
            return self._uploads.get(stage.key) or self._upload(stage)
        if stage.key in job.new_stages:
            return job.new_stages[stage.key]
        if job.is_large:
            return self._submit(stage, job)
        return self._kept.get(stage.key, lambda: self._submit(stage, job))

    def _submit(self, stage: Stage[Any], job: _Job) -> Any:
        inputs: dict[str, Stage[Any]] = {}
        task = Task(stage.key, cut_off(stage, inputs), list(inputs), job.is_large)
        job.new_stages[stage.key] = self._client.submit(
            task,
            *(self._future(each, job) for each in inputs.values()),
            key=f"{stage.key}-{self._attempt}",
            workers=list(self._workers.able),
            resources=WHOLE_WORKER if job.is_large else None,
        )
        return job.new_stages[stage.key]

    def _upload(self, given: Given[Any]) -> Any:
        """Once; the workers then fetch it from each other."""
        data, able = StageResult(given.value, bytes_held(given.value), {}), list(self._workers.able)
        self._uploads[given.key] = self._client.scatter(data, able, broadcast=True, hash=False)
        return self._uploads[given.key]
