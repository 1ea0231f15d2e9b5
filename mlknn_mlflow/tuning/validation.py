"""Cross-validation on fixed folds, whose expensive stages are computed once for all trials."""

import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlknn_mlflow.data import Dataset, stratified_folds, take_rows
from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.estimators.memo import Cache, Memo
from mlknn_mlflow.estimators.scoring import score_verdict
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.neighbors.threads import run_parallel

_CACHE_BYTES = 1_500_000_000
# Small folds run side by side; a large one keeps every core busy alone, in less memory.
_SMALL_ROWS = 10_000


class Scores(NamedTuple):
    mean: dict[str, float]
    spread: dict[str, float]
    """Standard deviations over the folds. Both skip folds in which a metric is undefined."""


NO_SCORES = Scores(dict.fromkeys(METRICS, np.nan), dict.fromkeys(METRICS, np.nan))


class CrossValidation:
    def __init__(self, data: Dataset, n_folds: int, seed: int) -> None:
        self.folds = stratified_folds(data.Y, n_folds, seed, data.groups)
        self.largest_k = min(len(train) for train, _ in self.folds) - 1
        self.depth = 0
        """How many neighbours each graph holds: set it to one more than the largest k."""
        self._data = data
        self._cache = Cache(_CACHE_BYTES)

    def score(self, learner: Callable[..., MultiLabelClassifier], params: dict[str, Any]) -> Scores:
        run = run_parallel if len(self._data.Y) <= _SMALL_ROWS else map
        folds = list(
            run(lambda fold: self._score_fold(learner(**params), fold), range(len(self.folds)))
        )
        mean, spread = {}, {}
        for name in folds[0]:
            values = np.array([fold[name] for fold in folds if not np.isnan(fold[name])])
            mean[name] = statistics.fmean(values) if len(values) else np.nan
            spread[name] = float(values.std(ddof=1)) if len(values) > 1 else np.nan
        return Scores(mean, spread)

    def _score_fold(self, model: MultiLabelClassifier, fold: int) -> dict[str, float]:
        X, Y = self._data.X, self._data.Y
        train, held = self.folds[fold]
        training = Memo(self._cache, (fold, "training"), self.depth)
        validation = Memo(self._cache, (fold, "validation"), self.depth)
        model.fit_checked(
            training("raw", lambda: take_rows(X, train)), Y[train], self._data.schema, training
        )
        verdict = model.judge(validation("raw", lambda: take_rows(X, held)), validation)
        return score_verdict(verdict, Y[held])
