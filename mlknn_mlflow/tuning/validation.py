"""Cross-validation on fixed folds, whose expensive stages are computed once for all trials."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlknn_mlflow.data import Dataset, take_rows
from mlknn_mlflow.data.limits import memory_bytes
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.estimators.memo import Cache, Memo
from mlknn_mlflow.estimators.scoring import score_verdict
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.threads import run_parallel

_CACHE_BYTES = 1_500_000_000
_LARGE_ROWS = 20_000
_LARGE_CELLS = 2_000_000  # rows × labels
_FEWEST_SCREENING_ROWS = 1_000

Fold = tuple[np.ndarray, np.ndarray]


class Scores(NamedTuple):
    mean: dict[str, float]
    spread: dict[str, float]
    """Standard deviations over the folds. Both skip folds in which a metric is undefined."""


NO_SCORES = Scores(dict.fromkeys(METRICS, np.nan), dict.fromkeys(METRICS, np.nan))


class CrossValidation:
    """`depth` is how many neighbours each kept graph holds; with 0, nothing is kept."""

    def __init__(self, data: Dataset, folds: Sequence[Fold], depth: int) -> None:
        self.folds = folds
        self._data, self._depth = data, depth
        self._cache = Cache(_CACHE_BYTES) if depth else None

    def score(self, learner: Callable[..., MultiLabelClassifier], params: dict[str, Any]) -> Scores:
        # Kept stages mean moderate folds, which run side by side. A large one needs the memory.
        run = run_parallel if self._cache else map
        folds = list(
            run(lambda fold: self._score_fold(learner(**params), fold), range(len(self.folds)))
        )
        mean, spread = {}, {}
        for name in folds[0]:
            values = [fold[name] for fold in folds if not math.isnan(fold[name])]
            mean[name] = statistics.fmean(values) if values else math.nan
            squares = sum((value - mean[name]) ** 2 for value in values)
            spread[name] = math.sqrt(squares / (len(values) - 1)) if len(values) > 1 else math.nan
        return Scores(mean, spread)

    def _score_fold(self, model: MultiLabelClassifier, fold: int) -> dict[str, float]:
        X, Y = self._data.X, self._data.Y
        train, held = self.folds[fold]
        training = Memo(self._cache, (fold, "training"), self._depth)
        validation = Memo(self._cache, (fold, "validation"), self._depth)
        model.fit_checked(
            training("raw", lambda: take_rows(X, train)), Y[train], self._data.schema, training
        )
        verdict = model.judge(validation("raw", lambda: take_rows(X, held)), validation)
        return score_verdict(verdict, Y[held])


def require_room(data: Dataset) -> None:
    """Refuse a search that cannot fit in memory, before it allocates."""
    n_rows, n_labels = data.Y.shape
    cells = data.X.size  # of a sparse matrix, the filled ones
    # A fit holds about five copies of the features, and eight of the votes and their covariance.
    needed = 8 * (5 * cells + 8 * (n_rows + n_labels) * n_labels)
    if needed > memory_bytes():
        raise InputError(
            f"Tuning {n_rows:,} rows with {data.X.shape[1]:,} features and {n_labels:,} labels "
            f"needs about {needed / 1e9:,.0f} GB, and this machine has "
            f"{memory_bytes() / 1e9:.0f} GB.\nUse fewer rows, or drop the rarest labels."
        )


def screening_split(data: Dataset, fold: Fold, seed: int) -> Fold | None:
    """A sample of one fold, on which to compare points if the data is large; else None."""
    n_rows, n_labels = data.Y.shape
    if n_rows <= _LARGE_ROWS and n_rows * n_labels <= _LARGE_CELLS:
        return None
    size = max(_FEWEST_SCREENING_ROWS, min(_LARGE_ROWS, _LARGE_CELLS // n_labels))
    random = np.random.default_rng(seed)
    train, held = (np.sort(random.permutation(rows)[:size]) for rows in fold)
    return train, held
