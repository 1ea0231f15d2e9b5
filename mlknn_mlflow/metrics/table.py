"""The table of metrics, and the call that computes them all."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.metrics.counts import Tally, mean_over_labels, mean_over_rows
from mlknn_mlflow.metrics.ranks import Ranking, mean_auc, rank_labels


class Scored(NamedTuple):
    truth: np.ndarray
    scores: np.ndarray
    ranking: Ranking


class Metric(NamedTuple):
    reads: Literal["rows", "labels", "scores"]
    """What the formula takes: a tally by row, a tally by label, or `Scored`."""
    formula: Callable[[Any], Any]
    higher_is_better: bool = True

    def gain(self, value: Any) -> Any:
        """Turn values so that more is better, and NaN is worst of all."""
        return np.nan_to_num(value if self.higher_is_better else -value, nan=-np.inf)


def _sample(formula: Callable[[Tally], np.ndarray]) -> Metric:
    return Metric("rows", lambda rows: mean_over_rows(rows, formula(rows)))


def _macro(formula: Callable[[Tally], np.ndarray]) -> Metric:
    return Metric("labels", lambda labels: mean_over_labels(labels, formula(labels)))


def _micro(formula: Callable[[Tally], np.ndarray]) -> Metric:
    return Metric("labels", lambda labels: formula(labels.pooled()))


def _ranking(name: str, higher_is_better: bool) -> Metric:
    return Metric("scores", lambda scored: getattr(scored.ranking, name), higher_is_better)


METRICS: dict[str, Metric] = {
    "hamming_loss": Metric("labels", lambda labels: 1 - labels.pooled().accuracy(), False),
    "subset_accuracy": _sample(lambda rows: rows.mistakes() == 0),
    "sample_accuracy": _sample(Tally.jaccard),
    "sample_precision": _sample(Tally.precision),
    "sample_recall": _sample(Tally.recall),
    "sample_f1": _sample(Tally.f1),
    "one_error": _ranking("one_error", False),
    "coverage": _ranking("coverage", False),
    "ranking_loss": _ranking("ranking_loss", False),
    "average_precision": _ranking("average_precision", True),
    "macro_accuracy": _macro(Tally.accuracy),
    "macro_precision": _macro(Tally.precision),
    "macro_recall": _macro(Tally.recall),
    "macro_f1": _macro(Tally.f1),
    "macro_auc": Metric("scores", lambda s: mean_auc(s.truth.T, s.scores.T)),
    "micro_accuracy": _micro(Tally.accuracy),
    "micro_precision": _micro(Tally.precision),
    "micro_recall": _micro(Tally.recall),
    "micro_f1": _micro(Tally.f1),
    "micro_auc": Metric(
        "scores", lambda s: mean_auc(s.truth.reshape(1, -1), s.scores.reshape(1, -1))
    ),
}


def metric_named(name: str) -> Metric:
    check_choice("metric", name, METRICS)
    return METRICS[name]


def multilabel_metrics(Y_true: Any, Y_pred: Any, Y_score: Any = None) -> dict[str, float]:
    """Compute all 20 metrics.

    Parameters
    ----------
    Y_true, Y_pred : 0/1 arrays, DataFrames or sparse matrices of shape (n_rows, n_labels)
    Y_score : decision values of the same shape, optional
        Without them the four ranking metrics and the two AUCs are left out.

    Returns
    -------
    Each metric's name and value; NaN where a metric has nothing to average.

    Examples
    --------
    >>> multilabel_metrics([[1, 0], [1, 1]], [[1, 0], [0, 1]])["micro_f1"]
    0.8
    """
    truth = _indicators("Y_true", Y_true, None)
    predicted = _indicators("Y_pred", Y_pred, truth.shape)
    evidence: dict[str, Tally | Scored] = {
        "rows": Tally.of(truth, predicted, axis=1),
        "labels": Tally.of(truth, predicted, axis=0),
    }
    if Y_score is not None:
        scores = np.ascontiguousarray(_matrix("Y_score", Y_score, truth.shape), dtype=np.float64)
        if np.isnan(scores).any():
            raise InputError("Y_score holds NaN. Every label needs a score in every row.")
        evidence["scores"] = Scored(truth, scores, rank_labels(truth, scores))
    return {
        name: float(metric.formula(evidence[metric.reads]))
        for name, metric in METRICS.items()
        if metric.reads in evidence
    }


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
