"""Bootstrap intervals. A resample only reweights the rows, so nothing is ranked twice."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from mlknn_mlflow.metrics.counts import Tally, ratio
from mlknn_mlflow.metrics.outcome import Outcome
from mlknn_mlflow.metrics.ranks import Ranking, rank_labels
from mlknn_mlflow.metrics.table import METRICS

RESAMPLES = 300
_MOST_CELLS = 1_000_000
_MOST_ROWS = 5_000


def intervals(outcome: Outcome, values: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    """The central 95% of each metric's resamples, moved to have its value at their median.

    Rare labels drop out of resamples, which would shift a macro average's interval off its value.
    A large table is sampled, and the spread scaled to its full size.
    """
    n_rows, n_labels = outcome.truth.shape
    sample = outcome.sample(min(_MOST_CELLS, _MOST_ROWS * n_labels))
    size = len(sample.truth)
    draws = np.random.default_rng(0).integers(size, size=(RESAMPLES, size))
    found = {}
    for name, resampled in resample_metrics(sample, draws).items():
        if not (np.isnan(values[name]) or np.isnan(resampled).all()):
            low, middle, high = np.nanquantile(resampled, [0.025, 0.5, 0.975])
            ends = values[name] + np.sqrt(size / n_rows) * (np.array([low, high]) - middle)
            low, high = ends.clip(0, n_labels - 1 if name == "coverage" else 1).tolist()
            found[name] = (low, high)
    return found


def resample_metrics(outcome: Outcome, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric for each line of row numbers. The AUCs are right to first order."""
    weights = np.array([np.bincount(rows, minlength=len(rows)) for rows in draws], dtype=float)
    by_row = Tally.of(outcome.truth, outcome.chosen, axis=1)
    rows = Tally(by_row.hits[draws], by_row.predicted[draws], by_row.relevant[draws], by_row.size)
    cells = (outcome.truth & outcome.chosen, outcome.chosen, outcome.truth)
    hits, chosen, relevant = (weights @ sparse.csr_array(part) for part in cells)
    labels = [
        Tally(a, b, c, draws.shape[1]) for a, b, c in zip(hits, chosen, relevant, strict=True)
    ]
    found = {}
    for name, metric in METRICS.items():
        if metric.reads == "rows":
            found[name] = metric.formula(rows)
        elif metric.reads == "labels":
            found[name] = np.array([metric.formula(tally) for tally in labels])
    if outcome.scores is not None:
        found |= _rankings(outcome.truth, outcome.scores, weights)
        found |= _aucs(outcome.truth, outcome.scores, weights, relevant)
    return found


def _rankings(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    truth, scores = np.ascontiguousarray(truth), np.ascontiguousarray(scores, dtype=float)
    each = np.array([rank_labels(a[None], b[None]) for a, b in zip(truth, scores, strict=True)])
    means = _mean(weights @ np.nan_to_num(each), weights @ ~np.isnan(each))
    return dict(zip(Ranking._fields, means.T, strict=True))


def _aucs(
    truth: np.ndarray, scores: np.ndarray, weights: np.ndarray, relevant: np.ndarray
) -> dict[str, np.ndarray]:
    """After DeLong: an AUC moves with the mean placement of its positives and of its negatives."""
    irrelevant = len(truth) - relevant
    placed = np.array([_placements(*line) for line in zip(truth.T, scores.T, strict=True)]).T
    positives, negatives = placed * truth, placed * ~truth
    each = _mean(weights @ positives, relevant) + _mean(weights @ negatives, irrelevant)
    each -= ratio(positives.sum(axis=0), truth.sum(axis=0))
    macro = _mean(np.nansum(each, axis=1), (~np.isnan(each)).sum(axis=1))

    placed = _placements(truth.ravel(), scores.ravel()).reshape(truth.shape)
    positives, negatives = (placed * truth).sum(axis=1), (placed * ~truth).sum(axis=1)
    micro = _mean(weights @ positives, relevant.sum(axis=1))
    micro += _mean(weights @ negatives, irrelevant.sum(axis=1))
    return {"macro_auc": macro, "micro_auc": micro - ratio(positives.sum(), truth.sum())}


def _placements(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each cell, the share of the other side's cells that it is rightly ordered against."""
    placed = np.empty(len(truth))
    for side, own in ((truth, scores), (~truth, -scores)):
        others, values = np.sort(own[~side]), own[side]
        beaten = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
        placed[side] = beaten / max(2 * len(others), 1)
    return placed


def _mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.where(count > 0, ratio(total, count), np.nan)
