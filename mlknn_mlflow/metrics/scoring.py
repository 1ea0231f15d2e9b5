"""Offer each metric as a scikit-learn scorer, and read the scores of any classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics.evaluation import Counts, Evaluation
from mlknn_mlflow.metrics.predictions import Predictions
from mlknn_mlflow.metrics.table import METRICS, evaluation_of, metric_named
from mlknn_mlflow.schema.cells import spell


@dataclass(frozen=True)
class MetricScorer:
    name: str

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = METRICS[self.name]
        predicted, scores = estimator.predict(X), None
        if metric.reads == "scores":
            scores = ranking_scores(estimator, X)
            if scores is None:
                raise InputError(f"{self.name} needs decision_function or predict_proba.")
        y = in_form_of(predicted, y, getattr(estimator, "classes_", None))
        if predicted.ndim == 1:
            y, predicted, scores = _one_hot(estimator.classes_, np.ravel(y), predicted, scores)
        evaluation = evaluation_of(y, predicted, scores)
        if sample_weight is None:
            value = metric.of(evaluation)
        else:
            value = weighted_metric(self.name, evaluation, np.asarray(sample_weight, dtype=float))
        return value if metric.higher_is_better else -value

    def _accept_sample_weight(self) -> bool:
        """Answer scikit-learn's check of each scorer in a dict, which has no public hook."""
        return True


def scorer(name: str) -> MetricScorer:
    """Make a metric usable as scikit-learn's `scoring=`.

    Parameters
    ----------
    name : str
        Any metric's name, such as "micro_f1" or "precision_at_3".

    Returns
    -------
    callable
        Takes an estimator, X, y and perhaps `sample_weight`. Losses are negated, since
        scikit-learn maximises.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, Y = [[0], [1]], [[1, 0], [1, 1]]
    >>> scorer("hamming_loss")(DummyClassifier().fit(X, Y), X, Y)
    -0.25
    """
    metric_named(name)
    return MetricScorer(name)


def in_form_of(predicted: np.ndarray, y: Any, classes: Any) -> Any:
    """Bring `y` into the form of the predictions, which are a class or a 0/1 row for each row."""
    from mlknn_mlflow.inspection.labels import given_labels, single_column  # Serving needs neither.

    if not isinstance(classes, np.ndarray):  # Such an estimator is not one of ours.
        return y
    is_single = single_column(y, len(classes)) is not None
    if is_single == (predicted.ndim == 1):
        return y
    labels = given_labels(y, list(map(spell, classes))).matrix[:, : len(classes)].toarray()
    return classes[labels.argmax(axis=1)] if predicted.ndim == 1 else labels


def ranking_scores(estimator: Any, X: Any) -> np.ndarray | None:
    """Return decision values, or else probabilities, with one column for each label."""
    if hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(X))
    return label_probabilities(estimator, X)


def label_probabilities(estimator: Any, X: Any) -> np.ndarray | None:
    if not hasattr(estimator, "predict_proba"):
        return None
    found = estimator.predict_proba(X)
    if not isinstance(found, list):
        return found.toarray() if sparse.issparse(found) else np.asarray(found)
    # A forest gives one table for each label, with one column if training saw only one outcome.
    tables = zip(found, estimator.classes_, strict=True)
    return np.column_stack([table @ (np.asarray(classes) == 1) for table, classes in tables])


def _one_hot(
    known: np.ndarray, y: np.ndarray, predicted: np.ndarray, scores: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Convert classes to indicator matrices. A class that training did not see ranks last."""
    unseen = np.setdiff1d(y, known)
    classes = np.concatenate([known, unseen])
    if scores is not None:
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        scores = np.pad(scores, ((0, 0), (0, len(unseen))), constant_values=scores.min() - 1)
    return y[:, None] == classes, predicted[:, None] == classes, scores


def weighted_metric(name: str, evaluation: Evaluation, weights: np.ndarray) -> float:
    """Compute a metric with a weight for each row. All labels must be candidates."""
    metric, (candidates, chosen, scores, _) = METRICS[name], evaluation.predictions
    # The smallest weight must be 1, because `ratio` raises smaller denominators to 1.
    weights = weights / weights[weights > 0].min()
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
