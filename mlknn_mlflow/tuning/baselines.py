"""The baselines that a winner should beat, cross-validated on the same folds as the trials."""

import math
from functools import partial

import numpy as np

from mlknn_mlflow.metrics import Evaluation, Predictions, metrics_of
from mlknn_mlflow.model.mlknn import MLkNNClassifier
from mlknn_mlflow.scorers.mlknn import CLASSIC
from mlknn_mlflow.threads import run_parallel
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.trials import CrossValidated
from mlknn_mlflow.tuning.workspace import Workspace

CLASSIC_NAME, COMMON_NAME = "classic ML-kNN", "the common labels"
# Beyond these sizes, a baseline would take too long.
_MOST_DISTANCE_TERMS = 2_000_000_000
_MOST_CELLS = 2_000_000


def baselines(search: Search) -> dict[str, dict[str, float]]:
    found = {CLASSIC_NAME: _classic(search), COMMON_NAME: _common_labels(search)}
    return {name: scores for name, scores in found.items() if scores}


def _classic(search: Search) -> dict[str, float] | None:
    for trial in search.trials:
        if trial.is_classic and not (trial.sample or trial.error):
            return trial.scores.mean
    data = search.data
    is_large = data.n_rows > 5_000 or data.n_rows * data.n_labels > _MOST_CELLS / 4
    if is_large or data.n_rows * data.X.size > _MOST_DISTANCE_TERMS:
        return None
    model = MLkNNClassifier(**CLASSIC, dates=search.dates)
    score_fold = partial(Workspace(search.validation, cache_bytes=0).score_fold, model)
    try:
        return CrossValidated.of(run_parallel(score_fold, range(len(search.validation.folds)))).mean
    except ValueError:
        return None


def _common_labels(search: Search) -> dict[str, float]:
    """Score the baseline that gives every row an average number of the most common labels."""
    labels, folds = search.data.labels, []
    stride = math.ceil(math.prod(labels.shape) / _MOST_CELLS)
    for train, held in search.validation.folds:
        shares = labels[train].sum(axis=0) / len(train)
        chosen = np.zeros(len(shares), dtype=bool)
        chosen[np.argsort(-shares, kind="stable")[: max(round(shares.sum()), 1)]] = True
        truth = labels[held[::stride]]
        answers = (np.tile(row, (truth.shape[0], 1)) for row in (chosen, shares))
        folds.append(metrics_of(Evaluation(truth, Predictions.of(*answers))))
    return CrossValidated.of(folds).mean
