"""From scores to decisions and probabilities, learned on out-of-sample scores."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import isotonic_regression

from mlknn_mlflow.metrics import METRICS, Metric
from mlknn_mlflow.metrics.counts import Tally

_STEPS = 100
_CANDIDATES = (np.arange(_STEPS) + 0.5) / _STEPS
_SMOOTHING = 5  # candidates; the peak of a jagged curve is mostly luck
_SHRINKAGE = 30  # rows with a label at which its own cut counts as much as the common one
_HAIR = 1e-9


class Cut(NamedTuple):
    """A label is predicted where its score is above `at`."""

    at: np.ndarray = np.array(0.5)
    at_least_one: bool = False
    curve: np.ndarray = np.array([[_HAIR, 1 - _HAIR], [_HAIR, 1 - _HAIR]])
    """Rising scores, and the probability that each stands for."""

    @classmethod
    def fit(cls, scores: np.ndarray, Y: np.ndarray, objective: str) -> "Cut":
        """Choose what does best on the objective; on micro-F1 if no cut changes the objective."""
        metric = METRICS["micro_f1" if METRICS[objective].reads == "scores" else objective]
        if np.isnan(scores).any():  # it would pass the clip, and become an index
            raise ValueError("The scores hold NaN, so no cut can be learned from them.")
        # A score's level is the number of candidate cuts below it.
        levels = np.ceil(scores * _STEPS - 0.5).clip(0, _STEPS).astype(np.intp)
        relevant = Y.astype(bool)
        curve = _calibrate(levels, scores, relevant)
        tallies = [_sweep(levels, relevant, metric)]
        if relevant.any(axis=1).all():
            levels[np.arange(len(Y)), scores.argmax(axis=1)] = _STEPS
            tallies.append(_sweep(levels, relevant, metric))
        peaks = [_peak(metric.gain(metric.formula(tally))) for tally in tallies]
        at_least_one = bool(peaks[-1][1] > peaks[0][1])
        at = peaks[at_least_one][0]
        if metric is METRICS["macro_f1"]:
            at = _towards_own_cuts(at, tallies[at_least_one])
        return cls(np.asarray(at), at_least_one, curve)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        decisions = scores - self.at
        if self.at_least_one:
            empty = np.flatnonzero(decisions.max(axis=1) <= 0)
            decisions[empty, scores[empty].argmax(axis=1)] = _HAIR
        return decisions

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, *self.curve)


def _sweep(levels: np.ndarray, relevant: np.ndarray, metric: Metric) -> Tally:
    """The tally that the metric reads, with a leading axis over the candidate cuts."""
    if metric.reads == "rows":
        levels, relevant = levels.T, relevant.T
    size, width = levels.shape
    cells = levels * width + np.arange(width)

    def above_each_cut(chosen: np.ndarray) -> np.ndarray:
        counts = np.bincount(chosen.ravel(), minlength=(_STEPS + 1) * width).reshape(-1, width)
        return counts[:0:-1].cumsum(axis=0)[::-1]

    return Tally(above_each_cut(cells[relevant]), above_each_cut(cells), relevant.sum(axis=0), size)


def _peak(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best cut (the middle one of equals) and its gain, along the first axis."""
    smooth = uniform_filter1d(gains.clip(-1), _SMOOTHING, axis=0, mode="nearest").round(12)
    best = smooth.max(axis=0)
    so_far = (smooth == best).cumsum(axis=0)
    return _CANDIDATES[(2 * so_far >= so_far[-1]).argmax(axis=0)], best


def _towards_own_cuts(common: np.ndarray, labels: Tally) -> np.ndarray:
    trust = labels.relevant / (labels.relevant + _SHRINKAGE)
    return common + trust * (_peak(labels.f1())[0] - common)


def _calibrate(levels: np.ndarray, scores: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """Isotonic regression over the levels, with a line through the centres of its steps."""
    cells = np.bincount(levels.ravel())
    used = np.flatnonzero(cells)
    sums = np.bincount(levels.ravel(), scores.ravel())[used]
    hits = np.bincount(levels[relevant], minlength=len(cells))[used]
    cells = cells[used]
    starts = isotonic_regression(hits / cells, weights=cells).blocks[:-1]
    cells, sums, hits = (np.add.reduceat(values, starts) for values in (cells, sums, hits))
    # Half a hit and half a miss in each step keep a few rows from claiming certainty.
    return np.array([sums / cells, np.maximum.accumulate((hits + 0.5) / (cells + 1))])
