"""What runs on a Dask worker."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mlknn_mlflow.threads import using_threads
from mlknn_mlflow.tuning.cluster.connection import import_distributed
from mlknn_mlflow.tuning.executor import Task
from mlknn_mlflow.tuning.workspace import Workspace

WHOLE_WORKER = {"mlknn": 1}
"""A Dask resource of which each worker has one unit, so that it runs one large task at a time."""


def run_task(
    task: Task, workspace: Workspace, is_large: bool, helpers: Sequence[str]
) -> tuple[Any, float]:
    """Return the task's value and its seconds. `helpers` are the workers that share its graphs."""
    started = time.perf_counter()
    threads = _worker_threads() if is_large else 1
    with using_threads(threads, partial(_share_rows, helpers) if helpers else None):
        return task(workspace), time.perf_counter() - started


async def prepare_worker(dask_worker: Any) -> None:
    threadpool_limits(1, "blas")  # A local search does the same.
    await dask_worker.set_resources(**WHOLE_WORKER)


def _share_rows[Result](
    helpers: Sequence[str], function: Callable[[np.ndarray], Result], rows: np.ndarray
) -> list[Result]:
    """Compute one chunk of the rows here, and one on each helper."""
    if len(rows) <= len(helpers):
        return [function(rows)]
    first, *others = np.array_split(rows, len(helpers) + 1)
    with import_distributed().worker_client() as client:
        (shared,) = client.scatter([function], hash=False)
        # If a helper is lost, its chunk must not wait for it forever.
        futures = [
            client.submit(
                _run_chunk, shared, chunk, workers=[helper], allow_other_workers=True, pure=False
            )
            for helper, chunk in zip(helpers, others, strict=True)
        ]
        results = [function(first)]
        for future, chunk in zip(futures, others, strict=True):
            try:
                results.append(future.result())
            except Exception:  # A real error is raised again by the next line.
                results.append(function(chunk))
    return results


def _run_chunk[Result](function: Callable[[np.ndarray], Result], rows: np.ndarray) -> Result:
    with using_threads(_worker_threads()):
        return function(rows)


def _worker_threads() -> int:
    return import_distributed().get_worker().state.nthreads
