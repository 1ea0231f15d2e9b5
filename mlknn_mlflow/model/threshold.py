"""From scores to decisions and probabilities, learned on out-of-sample scores."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d
from scipy.optimize import isotonic_regression

from mlknn_mlflow.metrics import METRICS, Candidates, Metric, Predictions, Scores
from mlknn_mlflow.metrics.counts import Counts

_STEPS = 100
_LEVELS = (np.arange(_STEPS) + 0.5) / _STEPS
_SMOOTHING = 5  # levels; the peak of a jagged curve is mostly luck
_SHRINKAGE = 30  # rows with a label at which its own threshold counts as much as the common one
_EPS = 1e-9
_DIGITS = 12  # beyond these, scores differ by the batch they came in, and equal ones would not tie


class Threshold(NamedTuple):
    at: np.ndarray = np.array(0.5)
    """A label is predicted where its score is above this: one value, or one for each label."""
    at_least_one: bool = False
    curve: np.ndarray = np.array([[_EPS, 1 - _EPS], [_EPS, 1 - _EPS]])
    """Rising scores, and the probability that each stands for."""

    @classmethod
    def fit(cls, scores: Scores, truth: sparse.csr_array, objective: str) -> "Threshold":
        """Choose what does best on the objective; on micro-F1 if no threshold changes that."""
        metric = METRICS["micro_f1" if METRICS[objective].reads == "scores" else objective]
        candidates, values = scores
        if np.isnan(values).any():  # it would pass the clip, and become an index
            raise ValueError("The scores hold NaN, so no threshold can be learned from them.")
        # How many of the levels lie below each score.
        bins = np.ceil(values * _STEPS - 0.5).clip(0, _STEPS).astype(np.intp)
        is_true = candidates.among(truth)
        curve = _calibrate(bins, values, is_true)
        tallies = [_sweep(bins, is_true, candidates, truth, metric)]
        if np.diff(truth.indptr).all():
            bins[candidates.best(values)] = _STEPS
            tallies.append(_sweep(bins, is_true, candidates, truth, metric))
        peaks = [_peak(metric.gain(metric.formula(tally))) for tally in tallies]
        at_least_one = bool(peaks[-1][1] > peaks[0][1])
        at = peaks[at_least_one][0]
        if metric is METRICS["macro_f1"]:
            at = _towards_each_labels_own(at, tallies[at_least_one])
        return cls(np.asarray(at), at_least_one, curve)

    def decide(self, scores: Scores, multiclass: bool) -> Predictions:
        candidates, values = scores.candidates, scores.values.round(_DIGITS)
        probabilities = np.interp(values, *self.curve)
        if multiclass:
            chosen = np.zeros(len(values), dtype=bool)
            chosen[candidates.best(values)] = True
            probabilities += 1e-15  # all classes may score zero
            probabilities /= np.bincount(candidates.rows, probabilities)[candidates.rows]
            return Predictions(candidates, chosen, values - 0.5, probabilities)
        decisions = values - (self.at[candidates.labels] if self.at.ndim else self.at)
        if self.at_least_one:
            best, has_label = candidates.best(values), np.zeros(candidates.n_rows, dtype=bool)
            has_label[candidates.rows[decisions > 0]] = True
            decisions[best[~has_label[candidates.rows[best]]]] = _EPS
        return Predictions(candidates, decisions > 0, decisions, probabilities)


def _sweep(
    bins: np.ndarray,
    is_true: np.ndarray,
    candidates: Candidates,
    truth: sparse.csr_array,
    metric: Metric,
) -> Counts:
    """The tally that the metric reads, with a leading axis over the levels."""
    if metric.reads == "rows":
        lines, relevant, size = candidates.rows, np.diff(truth.indptr), truth.shape[1]
    else:
        relevant = np.bincount(truth.indices, minlength=truth.shape[1])
        lines, size = candidates.labels, truth.shape[0]
    width = len(relevant)
    cells = bins * width + lines

    def above_each_level(counted: np.ndarray) -> np.ndarray:
        counts = np.bincount(counted, minlength=(_STEPS + 1) * width).reshape(-1, width)
        return counts[:0:-1].cumsum(axis=0)[::-1]

    return Counts(above_each_level(cells[is_true]), above_each_level(cells), relevant, size)


def _peak(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best level (the middle one of equals) and its gain, along the first axis."""
    smooth = uniform_filter1d(gains.clip(-1), _SMOOTHING, axis=0, mode="nearest").round(12)
    best = smooth.max(axis=0)
    so_far = (smooth == best).cumsum(axis=0)
    return _LEVELS[(2 * so_far >= so_far[-1]).argmax(axis=0)], best


def _towards_each_labels_own(common: np.ndarray, labels: Counts) -> np.ndarray:
    trust = labels.relevant / (labels.relevant + _SHRINKAGE)
    return common + trust * (_peak(labels.f1())[0] - common)


def _calibrate(bins: np.ndarray, values: np.ndarray, is_true: np.ndarray) -> np.ndarray:
    """Isotonic regression over the levels, with a line through the centres of its steps."""
    cells = np.bincount(bins)
    used = np.flatnonzero(cells)
    if not len(used):
        return Threshold().curve
    sums = np.bincount(bins, values)[used]
    hits = np.bincount(bins[is_true], minlength=len(cells))[used]
    cells = cells[used]
    starts = isotonic_regression(hits / cells, weights=cells).blocks[:-1]
    cells, sums, hits = (np.add.reduceat(each, starts) for each in (cells, sums, hits))
    # Half a hit and half a miss in each step keep a few rows from claiming certainty.
    return np.array([sums / cells, np.maximum.accumulate((hits + 0.5) / (cells + 1))])
