"""What a winner has to beat, cross-validated on the search's own folds."""

import math

import numpy as np
import pandas as pd

from mlknn_mlflow.estimators import MLkNNClassifier
from mlknn_mlflow.metrics import multilabel_metrics
from mlknn_mlflow.tuning.mlknn_space import CLASSIC
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.validation import Validation

CLASSIC_NAME, COMMON_NAME = "classic ML-kNN", "the common labels"
# Beyond these sizes, a rival would keep the user waiting.
_MOST_DISTANCE_TERMS = 2_000_000_000
_MOST_CELLS = 2_000_000


def rivals(search: Search) -> dict[str, dict[str, float]]:
    found = {CLASSIC_NAME: _classic(search), COMMON_NAME: _common_labels(search)}
    return {name: scores for name, scores in found.items() if scores}


def _classic(search: Search) -> dict[str, float] | None:
    for trial in search.trials:
        if trial.is_classic and not (trial.sample or trial.error):
            return trial.scores.mean
    data = search.data
    terms = len(data.Y) * data.X.size
    if terms > _MOST_DISTANCE_TERMS or len(data.Y) > 5_000 or data.Y.size > _MOST_CELLS / 4:
        return None
    try:  # the search's own graphs may hold too few neighbours
        return (
            Validation(data, search.validation.folds)
            .score(MLkNNClassifier(**CLASSIC, dates=search.dates))
            .mean
        )
    except ValueError:
        return None


def _common_labels(search: Search) -> dict[str, float]:
    """Give every row the commonest labels, as many as a training row has on average."""
    Y, folds = search.data.Y, []
    stride = math.ceil(Y.size / _MOST_CELLS)
    for train, held in search.validation.folds:
        shares = Y[train[::stride]].mean(axis=0)
        chosen = np.zeros(len(shares), dtype=bool)
        chosen[np.argsort(-shares, kind="stable")[: max(round(shares.sum()), 1)]] = True
        truth = Y[held[::stride]]
        answers = (np.tile(row, (len(truth), 1)) for row in (chosen, shares))
        folds.append(multilabel_metrics(truth, *answers))
    return pd.DataFrame(folds).mean().to_dict()
