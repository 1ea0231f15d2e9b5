"""The table of all metrics, and the function that computes them."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.metrics.evaluation import Counts, Evaluation, mean_over_labels, mean_over_rows
from mlknn_mlflow.metrics.predictions import Predictions
from mlknn_mlflow.metrics.ranks import TOP_RANKS
from mlknn_mlflow.schema.labels import as_label_matrix


class Metric(NamedTuple):
    reads: Literal["rows", "labels", "scores"]
    """The input of the formula: counts by row, counts by label, or the whole `Evaluation`."""
    formula: Callable[[Any], Any]
    higher_is_better: bool = True

    def of(self, evaluation: Evaluation) -> float:
        if self.reads == "scores":
            return float(self.formula(evaluation))
        return float(
            self.formula(evaluation.by_row if self.reads == "rows" else evaluation.by_label)
        )

    def gain(self, value: Any) -> Any:
        """Convert values so that higher is always better, and NaN is the worst."""
        return np.nan_to_num(value if self.higher_is_better else -value, nan=-np.inf)


def _sample(formula: Callable[[Counts], np.ndarray]) -> Metric:
    return Metric("rows", lambda rows: mean_over_rows(rows, formula(rows)))


def _macro(formula: Callable[[Counts], np.ndarray]) -> Metric:
    return Metric("labels", lambda labels: mean_over_labels(labels, formula(labels)))


def _micro(formula: Callable[[Counts], np.ndarray]) -> Metric:
    return Metric("labels", lambda labels: formula(labels.pooled()))


def _ranking(name: str, higher_is_better: bool) -> Metric:
    return Metric("scores", lambda evaluation: evaluation.rankings[name], higher_is_better)


def _macro_auc(evaluation: Evaluation) -> float:
    aucs = evaluation.aucs[~np.isnan(evaluation.aucs)]
    return aucs.mean() if len(aucs) else np.nan


METRICS: dict[str, Metric] = {
    "hamming_loss": Metric("labels", lambda labels: 1 - labels.pooled().accuracy(), False),
    "subset_accuracy": _sample(lambda rows: rows.mistakes() == 0),
    "sample_accuracy": _sample(Counts.jaccard),
    "sample_precision": _sample(Counts.precision),
    "sample_recall": _sample(Counts.recall),
    "sample_f1": _sample(Counts.f1),
    "one_error": _ranking("one_error", False),
    "coverage": _ranking("coverage", False),
    "ranking_loss": _ranking("ranking_loss", False),
    "average_precision": _ranking("average_precision", True),
    "macro_accuracy": _macro(Counts.accuracy),
    "macro_precision": _macro(Counts.precision),
    "macro_recall": _macro(Counts.recall),
    "macro_f1": _macro(Counts.f1),
    "macro_auc": Metric("scores", _macro_auc),
    "micro_accuracy": _micro(Counts.accuracy),
    "micro_precision": _micro(Counts.precision),
    "micro_recall": _micro(Counts.recall),
    "micro_f1": _micro(Counts.f1),
    "micro_auc": Metric("scores", Evaluation.pooled_auc),
    **{name: _ranking(name, True) for name in TOP_RANKS},
}


def metrics_of(evaluation: Evaluation) -> dict[str, float]:
    """Compute every metric that the predictions allow. A metric with nothing to average is NaN."""
    return {
        name: metric.of(evaluation)
        for name, metric in METRICS.items()
        if metric.reads != "scores" or evaluation.has_scores
    }


def metric_named(name: str) -> Metric:
    check_choice("metric", name, METRICS)
    return METRICS[name]


def multilabel_metrics(Y_true: Any, Y_pred: Any, Y_score: Any = None) -> dict[str, float]:
    """Compute the 20 sample-, ranking- and label-based metrics.

    Parameters
    ----------
    Y_true, Y_pred : 0/1 arrays, DataFrames or sparse matrices of shape (n_rows, n_labels)
    Y_score : decision values of the same shape, optional
        Without them the four ranking metrics and the two AUCs are left out.

    Returns
    -------
    dict
        Each metric's name and value; NaN where a metric has nothing to average.

    Examples
    --------
    >>> multilabel_metrics([[1, 0], [1, 1]], [[1, 0], [0, 1]])["micro_f1"]
    0.8
    """
    found = metrics_of(evaluation_of(Y_true, Y_pred, Y_score))
    return {name: value for name, value in found.items() if name not in TOP_RANKS}


def evaluation_of(Y_true: Any, Y_pred: Any, Y_score: Any = None) -> Evaluation:
    """Check matrices of shape (n_rows, n_labels), and build their `Evaluation`."""
    truth = _indicators("Y_true", Y_true, None)
    chosen = _indicators("Y_pred", Y_pred, truth.shape)
    scores = None if Y_score is None else _matrix("Y_score", Y_score, truth.shape)
    predictions = Predictions.of(chosen, scores)
    if predictions.decisions is not None and np.isnan(predictions.decisions).any():
        raise InputError("Y_score holds NaN. Every label needs a score in every row.")
    return Evaluation(as_label_matrix(truth), predictions)


def _matrix(name: str, values: Any, shape: tuple[int, ...] | None) -> np.ndarray:
    matrix = values.toarray() if sparse.issparse(values) else np.asarray(values)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{name} must have the shape (rows, labels), but has {matrix.shape}.")
    if shape and matrix.shape != shape:
        raise InputError(f"{name} has the shape {matrix.shape}, but Y_true has {shape}.")
    return matrix


def _indicators(name: str, values: Any, shape: tuple[int, ...] | None) -> np.ndarray:
    matrix = _matrix(name, values, shape)
    ones = matrix == 1
    if np.count_nonzero(ones) != np.count_nonzero(matrix):
        raise InputError(f"{name} must hold only 0 and 1. Pass scores as Y_score.")
    return np.ascontiguousarray(ones)
