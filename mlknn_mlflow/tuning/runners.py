"""Where a search's trials are computed: on this machine, or on the workers of a Dask cluster."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from mlknn_mlflow.estimators import MLkNNClassifier, MultiLabelClassifier
from mlknn_mlflow.threads import thread_count
from mlknn_mlflow.tuning.cluster import Cluster
from mlknn_mlflow.tuning.validation import CACHE_BYTES, NO_SCORES, REFIT, Graphs, Scores, Validation

FINALISTS = 2


class Result(NamedTuple):
    scores: Scores
    seconds: float
    error: str | None = None


def _attempt(score: Callable[[], Scores], seconds: Callable[[], float]) -> Result:
    """A point that does not suit the data fails its trial, not the search."""
    try:
        return Result(score(), seconds())
    except (ValueError, ArithmeticError, MemoryError) as error:
        return Result(NO_SCORES, seconds(), f"{type(error).__name__}: {error}")


class LocalRunner:
    trials_at_once = 1

    def __init__(self, validation: Validation) -> None:
        self._validation = validation
        self.threads = thread_count()

    def start(self, model: MultiLabelClassifier, screening: bool) -> Callable[[], Result]:
        """Return a function that waits for the trial's result."""
        started = time.perf_counter()
        score = partial(self._validation.score, model, screening)
        return partial(_attempt, score, lambda: time.perf_counter() - started)

    def refit_shares(self, model: MultiLabelClassifier) -> list[Graphs]:
        """The graphs of the refit and the test, if they are better found elsewhere."""
        return []


class ClusterRunner:
    trials_at_once = 10  # not by the cluster's size, so that every cluster tries the same points

    def __init__(self, validation: Validation, cluster: Cluster) -> None:
        self._validation, self._cluster = validation, cluster
        self._waiters = ThreadPoolExecutor(self.trials_at_once * len(validation.folds))
        self.threads = max(1, cluster.thread_count())

    def start(self, model: MultiLabelClassifier, screening: bool) -> Callable[[], Result]:
        seconds: list[float] = []
        folds = [
            self._waiters.submit(self._cluster.insist, partial(self._score, model, split, seconds))
            for split in self._validation.splits(screening)
        ]
        return partial(
            _attempt, lambda: Scores.of([fold.result() for fold in folds]), lambda: sum(seconds)
        )

    def refit_shares(self, model: MultiLabelClassifier) -> list[Graphs]:
        def fetch() -> list[Graphs]:
            shares = self._find_shares(model, REFIT, max(1, self._cluster.worker_count()), [])
            return [share.result() for share in shares]

        self._cluster.drop_waiting()  # the trials that a deadline has cut off
        return self._cluster.insist(fetch) if self._validation.is_large(REFIT) else []

    def _score(self, model: MultiLabelClassifier, split: int, seconds: list[float]) -> dict:
        shares, stages, is_large = [], [], self._validation.is_large(split)
        if not is_large:
            stages = [(split, stage) for stage in model.costly_stages()]
        elif (count := self._workers_per_fold()) > 1:
            shares = self._find_shares(model, split, count, seconds)
        future, took = self._cluster.run(
            Validation.score_split, model, split, *shares, stages=stages, alone=is_large
        )
        seconds.append(took)
        return future.result()

    def _workers_per_fold(self) -> int:
        """Whole folds come first: a share of a graph cannot use that distances are symmetric."""
        return self._cluster.worker_count() // (FINALISTS * len(self._validation.folds))

    def _find_shares(
        self, model: MultiLabelClassifier, split: int, count: int, seconds: list[float]
    ) -> list[Any]:
        """Dask futures, so that the graphs go straight to the worker that needs them."""

        def find(share: int) -> Any:
            arguments = model, split, share, count
            future, took = self._cluster.run(Validation.find_share, *arguments, alone=True)
            seconds.append(took)
            return future

        if not isinstance(model, MLkNNClassifier):
            return []
        waiters = ThreadPoolExecutor(count)
        shares = waiters.map(find, range(count))
        waiters.shutdown(wait=False)  # Ctrl-C must not wait for them
        return list(shares)


Runner = LocalRunner | ClusterRunner


@contextmanager
def runner_on(client: Any, validation: Validation, modules: list[str]) -> Iterator[Runner]:
    """`client` is a Dask client, or None. Its workers must also be able to import `modules`."""
    if client is None:
        yield LocalRunner(validation)
        return
    with Cluster(client, validation, _settle_in, modules) as cluster:
        yield ClusterRunner(validation, cluster)


def _settle_in(validation: Validation, memory_limit: int) -> Validation:
    threadpool_limits(1, "blas")  # as in a local search; Dask's nannies set the same
    return validation.with_cache(min(CACHE_BYTES, memory_limit // 4 or CACHE_BYTES))
