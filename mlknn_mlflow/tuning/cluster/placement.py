"""Which worker gets which task: the one that has its costly stages, unless waiting costs more."""

import math
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Worker:
    address: str
    threads: int
    data: Any = None
    busy: int = 0
    able_at: float = field(default_factory=time.monotonic)
    stages: set[Hashable] = field(default_factory=set)


@dataclass(eq=False)
class _Task:
    stages: Sequence[Hashable]
    alone: bool
    since: float = field(default_factory=time.monotonic)
    place: Future[Worker] = field(default_factory=Future)


class Placement:
    """A task gets a worker only once that has a thread free, so no work queues behind slow work."""

    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self._waiting: list[_Task] = []
        self._seconds: dict[Hashable, float] = {}  # of the task that first computed each stage
        self._error: BaseException | None = None
        self._lock = threading.Lock()

    @contextmanager
    def turn(self, stages: Sequence[Hashable], alone: bool) -> Iterator[Worker]:
        """Wait for one thread of a worker, or if `alone` for all of them."""
        task = _Task(stages, alone)
        with self._lock:
            self._waiting.append(task)
            self._assign()
        worker, started = task.place.result(), time.monotonic()
        try:
            yield worker
        finally:
            with self._lock:
                worker.busy -= worker.threads if alone else 1
                for stage in stages:
                    self._seconds.setdefault(stage, time.monotonic() - started)
                self._assign()

    def update(self, workers: list[Worker]) -> None:
        with self._lock:
            self.workers = workers
            self._assign()

    def fail(self, error: BaseException, for_good: bool = True) -> None:
        """Raise this in every task that waits now, and if `for_good` in all later ones."""
        with self._lock:
            self._error = self._error or (error if for_good else None)
            self._refuse(self._error or error)

    def _refuse(self, error: BaseException) -> None:
        while self._waiting:
            self._waiting.pop().place.set_exception(error)

    def _assign(self) -> None:
        if self._error:
            self._refuse(self._error)
        for patient in (True, False):
            for task in list(self._waiting):
                if worker := self._choose(task, 0 if patient else time.monotonic() - task.since):
                    self._waiting.remove(task)
                    worker.busy += worker.threads if task.alone else 1
                    worker.stages.update(task.stages)
                    task.place.set_result(worker)

    def _choose(self, task: _Task, waited: float) -> Worker | None:
        """A task moves once it has waited as long as it would take to compute its stages again."""
        free = [w for w in self.workers if w.busy < (1 if task.alone else w.threads)]
        if not free:
            return None
        held = [stage for stage in task.stages if any(stage in w.stages for w in self.workers)]

        def repeated(worker: Worker) -> float:
            lacking = (stage for stage in held if stage not in worker.stages)
            return sum(self._seconds.get(stage, math.inf) for stage in lacking)

        best = min(free, key=lambda worker: (repeated(worker), len(worker.stages)))
        return best if repeated(best) <= min(map(repeated, self.workers)) + waited else None
