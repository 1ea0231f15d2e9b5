"""Estimate the memory and the time that a search will need, before it starts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.encoding import Encoded
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.limits import memory_bytes
from mlknn_mlflow.model.config import ModelConfig
from mlknn_mlflow.neighbors.index import NeighborIndex
from mlknn_mlflow.scorers.mlknn import MLkNN
from mlknn_mlflow.scorers.search_space import are_few_labels
from mlknn_mlflow.threads import seconds_on_one_thread
from mlknn_mlflow.tuning.sampler import FINALISTS
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.validation import Validation
from mlknn_mlflow.wording import counted

_FEWEST_SLOW_ROWS = 50_000
_LONG_SECONDS = 600
_MOST_VOTERS = 100
_TIMED_ROWS = 256
_COPIES_OF_FEATURES, _COPIES_OF_SCORES = 5, 8  # A fit holds this many at once.


def require_room(data: Dataset, configs: Sequence[ModelConfig], validation: Validation) -> None:
    """Refuse a search that cannot fit in memory, before its first trial."""
    n_rows, n_labels = data.labels.shape
    sampled = min(n_rows, max(config.largest_sample or n_rows for config in configs))
    largest_fold = max(len(held) for _, held in validation.folds)
    scored = min(n_rows, max(sampled, largest_fold, data.n_test_rows))
    if are_few_labels(sampled, n_labels):
        scores = (scored + n_labels) * n_labels  # This includes the labels' covariance.
    else:
        scores = scored * min(n_labels, _MOST_VOTERS * data.labels.nnz / n_rows)
    needed = 8 * (_COPIES_OF_FEATURES * data.X.size + _COPIES_OF_SCORES * scores)
    if needed > memory_bytes():
        raise InputError(
            f"Tuning {n_rows:,} rows with {data.X.shape[1]:,} features and {n_labels:,} labels "
            f"needs about {needed / 1e9:,.0f} GB, and this machine has "
            f"{memory_bytes() / 1e9:.0f} GB.\nUse fewer rows, or drop the rarest labels."
        )


class Forecast(NamedTuple):
    n_rows: int
    thread_seconds: float
    is_sparse: bool

    def warning(self, threads: int) -> str | None:
        seconds = self.thread_seconds / threads
        if seconds < _LONG_SECONDS:
            return None
        remedy = "Try --search approximate, or spread the work with --scheduler."
        if self.is_sparse:
            remedy = (
                "Sparse rows are always searched exactly. Spread the work with --scheduler, or "
                "turn text into embeddings for --search approximate."
            )
        return (
            f"Exact search among {self.n_rows:,} rows will take about {_duration(seconds)} on "
            f"{counted(threads, 'thread')}. {remedy}"
        )


def forecast(
    validation: Validation, encoded: Encoded, configs: Sequence[ModelConfig], settings: Settings
) -> Forecast | None:
    """Estimate the time that exact neighbours take for the finalists, the refit and the test."""
    n_rows = len(validation.rows)
    learner = next((each.learner for each in configs if isinstance(each.learner, MLkNN)), None)
    if n_rows < _FEWEST_SLOW_ROWS or learner is None:
        return None
    rows = Space.fit(encoded, None, "standard" if settings.space == "wide" else "none", "none")[1]
    is_sparse = sparse.issparse(rows)
    is_approximate = learner.is_learned if is_sparse else learner.search == "approximate"
    if is_approximate:
        return None

    index = NeighborIndex(rows, learner.distance)
    timed = np.linspace(0, n_rows - 1, _TIMED_ROWS).astype(int)
    seconds_per_row = seconds_on_one_thread(lambda: index.leave_one_out(10, timed)) / len(timed)
    training_cost = 1.0 if is_sparse else 0.5  # Each pair of dense rows is measured only once.
    finalist = sum(
        len(train) / n_rows * (training_cost * len(train) + len(held))
        for train, held in validation.folds
    )
    queries = FINALISTS * finalist + training_cost * n_rows + len(validation.test_rows)
    return Forecast(n_rows, seconds_per_row * queries, is_sparse)


def _duration(seconds: float) -> str:
    minutes = seconds / 60
    return f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
