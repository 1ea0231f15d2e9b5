"""What runs on a Dask worker: one costly stage, with the cheap ones that lead to it."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

import mlknn_mlflow.tuning.validation  # noqa: F401  (a worker that lacks it is found out at once)
from mlknn_mlflow.stages import Given, Stage, compute
from mlknn_mlflow.threads import using_threads
from mlknn_mlflow.tuning.cache import bytes_held
from mlknn_mlflow.tuning.cluster.connection import import_distributed

WHOLE_WORKER = {"mlknn": 1}
"""A Dask resource of which each worker has one."""


class Expense(NamedTuple):
    seconds: float
    bytes: int


@dataclass
class StageResult:
    value: Any
    size: int
    expenses: dict[str, Expense]
    """Of its stage, and of all that led to it."""

    def __sizeof__(self) -> int:
        return self.size  # by which Dask weighs moving it


@dataclass
class Task:
    """Its stage's costly inputs are only named; their values come as arguments."""

    key: str
    stage: Stage[Any]
    input_keys: list[str]
    is_large: bool

    def __call__(self, *inputs: StageResult) -> StageResult:
        threads = import_distributed().get_worker().state.nthreads if self.is_large else 1
        known = {key: each.value for key, each in zip(self.input_keys, inputs, strict=True)}
        started = time.perf_counter()
        with using_threads(threads):
            value = compute(self.stage, known=known)
        own = Expense(time.perf_counter() - started, bytes_held(value))
        earlier = {key: expense for each in inputs for key, expense in each.expenses.items()}
        return StageResult(value, own.bytes, earlier | {self.key: own})


def cut_off(stage: Stage[Any], inputs: dict[str, Stage[Any]]) -> Stage[Any]:
    """A copy that ends at the costly and given stages before it. Those are added to `inputs`."""

    def cut(argument: Any) -> Any:
        if not isinstance(argument, Stage):
            return argument
        if not argument.costly and not isinstance(argument, Given):
            return cut_off(argument, inputs)
        inputs[argument.key] = argument
        return Given(argument.key, None)

    return Stage(stage.function, *map(cut, stage.arguments), costly=False)


async def settle_in(dask_worker: Any) -> None:
    threadpool_limits(1, "blas")  # as in a local search; Dask's nannies set the same
    await dask_worker.set_resources(**WHOLE_WORKER)
