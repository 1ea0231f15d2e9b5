"""Each metric where rows have weights, as if a row of weight 2 were there twice."""

import numpy as np

from mlknn_mlflow.metrics.counts import Counts
from mlknn_mlflow.metrics.evaluation import Evaluation
from mlknn_mlflow.metrics.predictions import Predictions
from mlknn_mlflow.metrics.table import METRICS


def weighted_metric(name: str, evaluation: Evaluation, weights: np.ndarray) -> float:
    """All labels must be candidates."""
    metric, (candidates, chosen, scores, _) = METRICS[name], evaluation.predictions
    weights = weights / weights[weights > 0].min()  # a ratio of counts takes less than 1 for none
    truth, chosen = candidates.as_matrix(evaluation.is_true), candidates.as_matrix(chosen)
    if metric.reads == "labels":
        counts = Counts(
            weights @ (truth & chosen), weights @ chosen, weights @ truth, weights.sum()
        )
        return float(metric.formula(counts))
    if metric.reads == "rows":
        hits, predicted, relevant, size = evaluation.by_row
        return _mean(
            metric.formula(Counts(hits[:, None], predicted[:, None], relevant[:, None], size)),
            weights,
        )
    scores = candidates.as_matrix(np.asarray(scores))
    if name == "micro_auc":
        return _auc(truth.ravel(), scores.ravel(), weights.repeat(truth.shape[1]))
    if name == "macro_auc":
        aucs = np.array([_auc(*pair, weights) for pair in zip(truth.T, scores.T, strict=True)])
        return _mean(aucs, np.ones(len(aucs)))
    rows = (
        Evaluation(evaluation.truth[row : row + 1], Predictions.of(chosen[[row]], scores[[row]]))
        for row in range(len(truth))
    )
    return _mean(np.array([metric.of(row) for row in rows]), weights)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    counted = weights * ~np.isnan(values)
    return float(np.nan_to_num(values) @ counted / counted.sum()) if counted.any() else np.nan


def _auc(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score

    has_both = len(set(truth[weights > 0].tolist())) == 2
    return float(roc_auc_score(truth, scores, sample_weight=weights)) if has_both else np.nan
