"""Thresholds that give the most recall at a precision, with room for sampling error."""

import numpy as np
from scipy.special import expit, logit

from mlknn_mlflow.metrics import Scores

NEVER = 1e9
"""A threshold that no score reaches."""
_STANDARD_ERRORS = 2.0
_RESERVE = 0.15  # of the allowed errors: a fit on all rows is bolder than those that scored them
_LOWEST = 0.1  # less likely candidates are never applied, and would only bend the fit
_CENTRE = 1.0  # log-odds near which the cut will lie
_PRIOR = (
    1 / 0.25**2,
    1 / 0.5**2,
)  # how firmly a label's slope and offset are held to the common ones
_PARTS, _STEPS = 5, 8


def for_precision(
    scores: Scores, is_true: np.ndarray, curve: np.ndarray, target: float
) -> tuple[np.ndarray, np.ndarray]:
    """Give each label's threshold, and its correction of the common curve.

    One cut on true probabilities is the best possible. So each label's probabilities are corrected
    as far as its rows show the need, and the cut is chosen on corrections that did not see the row.
    """
    chances, n_labels = np.interp(scores.values, *curve), scores.candidates.n_labels
    kept = np.flatnonzero(chances > _LOWEST)
    rows, labels = scores.candidates.rows[kept], scores.candidates.labels[kept]
    chances, is_true = chances[kept], is_true[kept]
    honest = np.empty(len(kept))
    for part in range(_PARTS):
        own = rows % _PARTS == part
        others = fit_corrections(chances[~own], labels[~own], is_true[~own], n_labels)
        honest[own] = corrected(chances[own], others[:, labels[own]])
    corrections, cut = (
        fit_corrections(chances, labels, is_true, n_labels),
        lowest_cut(honest, is_true, target),
    )
    if cut is None:
        return np.full(n_labels, NEVER), corrections
    slopes, offsets = corrections
    needed = expit((logit(cut) - _CENTRE - offsets) / slopes + _CENTRE).clip(_LOWEST)
    return np.interp(needed, curve[1], curve[0], right=NEVER), corrections


def corrected(chances: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    slopes, offsets = corrections
    return expit(slopes * (logit(chances) - _CENTRE) + _CENTRE + offsets)


def fit_corrections(
    chances: np.ndarray, labels: np.ndarray, is_true: np.ndarray, n_labels: int
) -> np.ndarray:
    """A logistic regression for each label, by Newton's method."""
    x, found = logit(chances) - _CENTRE, np.array([np.ones(n_labels), np.zeros(n_labels)])
    for _ in range(_STEPS):
        now = corrected(chances, found[:, labels])
        errors, spread = is_true - now, np.maximum(now * (1 - now), 0.02)
        by_slope, by_offset, xx, xy, yy = (
            np.bincount(labels, each, n_labels).astype(float)
            for each in (errors * x, errors, spread * x * x, spread * x, spread)
        )
        by_slope, by_offset = (
            by_slope - _PRIOR[0] * (found[0] - 1),
            by_offset - _PRIOR[1] * found[1],
        )
        xx, yy = xx + _PRIOR[0], yy + _PRIOR[1]
        found += np.array([yy * by_slope - xy * by_offset, xx * by_offset - xy * by_slope]) / (
            xx * yy - xy**2
        )
        found[0] = found[0].clip(0.2)  # a higher score must stay the likelier one
    return found


def lowest_cut(chances: np.ndarray, is_true: np.ndarray, target: float) -> float | None:
    """The lowest at which the precision lies clearly above the target, by a score test."""
    target += _RESERVE * (1 - target)
    order = np.argsort(-chances, kind="stable")
    falling, counts = np.append(chances[order], _LOWEST / 2), np.arange(1, len(order) + 1)
    margins = _STANDARD_ERRORS * np.sqrt(target * (1 - target) / counts)
    holds = (is_true[order].cumsum() / counts >= target + margins) & (falling[:-1] > falling[1:])
    if not holds.any():
        return None
    last = np.flatnonzero(holds)[-1]
    return float(falling[last : last + 2].mean())
