"""From scores to decisions and probabilities, learned on out-of-sample scores."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from mlknn_mlflow.metrics import METRICS, Candidates, Metric, Predictions, Scores
from mlknn_mlflow.metrics.evaluation import Counts

_STEPS = 100
_LEVELS = (np.arange(_STEPS) + 0.5) / _STEPS
_SMOOTHING = 5  # levels; the peak of a jagged curve is mostly luck
_SHRINKAGE = 30  # rows with a label at which its own threshold counts as much as the common one
_EPS = 1e-9
_DIGITS = 12  # beyond these, scores differ by the batch they came in, and equal ones would not tie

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
_PARTS, _NEWTON_STEPS = 5, 8


class Threshold(NamedTuple):
    at: np.ndarray = np.array(0.5)
    """A label is predicted where its score is above this: one value, or one for each label."""
    at_least_one: bool = False
    curve: np.ndarray = np.array([[_EPS, 1 - _EPS], [_EPS, 1 - _EPS]])
    """Rising scores, and the probability that each stands for."""
    corrections: np.ndarray | None = None
    """Each label's own change to that curve, where the thresholds are for a precision."""
    prior: np.ndarray | None = None
    """Each label's share of the training rows."""
    applied: np.ndarray | None = None
    """The share of them to which it is applied, out of sample."""

    @classmethod
    def fit_for_precision(cls, scores: Scores, truth: sparse.csr_array, target: float) -> Threshold:
        is_true = scores.candidates.among(truth)
        points, chances = _calibrate(_bins(scores.values), scores.values, is_true)
        # The highest scores matter most here, so the curve goes on rising to the last of them.
        highest = max(scores.values.max(initial=0), points[-1] + _EPS)
        curve = np.array([[*points, highest], [*chances, (1 + chances[-1]) / 2]])
        at, corrections = for_precision(scores, is_true, curve, target)
        return cls(at, False, curve, corrections)

    @classmethod
    def fit(cls, scores: Scores, truth: sparse.csr_array, objective: str) -> Threshold:
        """Choose what does best on the objective; on micro-F1 if no threshold changes that."""
        metric = METRICS["micro_f1" if METRICS[objective].reads == "scores" else objective]
        candidates, values = scores
        bins, is_true = _bins(values), candidates.among(truth)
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

    def decide(self, scores: Scores, multiclass: bool, is_blank: Any = False) -> Predictions:
        """Choose each row's labels, and give every candidate a decision value and a probability.

        A blank row gets the labels' training rates as its probabilities. It gets no label, unless
        every row must have one.
        """
        candidates, values = scores.candidates, scores.values.round(_DIGITS)
        probabilities = np.interp(values, *self.curve)
        if self.corrections is not None:
            probabilities = corrected(probabilities, self.corrections[:, candidates.labels])
        blank = np.flatnonzero(is_blank[candidates.rows]) if np.any(is_blank) else np.arange(0)
        if self.prior is not None:
            values[blank] = probabilities[blank] = self.prior[candidates.labels[blank]]
        chosen = self._choose(candidates, values, multiclass)

        if multiclass and self.corrections is None:
            probabilities += 1e-15  # All classes may have scored zero.
            probabilities /= np.bincount(candidates.rows, probabilities)[candidates.rows]
            return Predictions(candidates, chosen, values - 0.5, probabilities)
        if multiclass:
            totals = np.bincount(candidates.rows, probabilities)
            probabilities /= np.maximum(totals, 1)[candidates.rows]
        if self.corrections is None:
            decisions = values - self._of(candidates)
            decisions[chosen & (decisions <= 0)] = _EPS
        else:  # A threshold that no score reaches would rank its label last in every row.
            decisions = np.where(chosen, probabilities, probabilities - 1)
        decisions[blank] = probabilities[blank] - 1
        return Predictions(candidates, decisions > 0, decisions, probabilities)

    def label_rates(self, scores: Scores, multiclass: bool) -> np.ndarray:
        """Give the share of these rows that get each label."""
        candidates = scores.candidates
        chosen = self._choose(candidates, scores.values.round(_DIGITS), multiclass)
        return (
            np.bincount(candidates.labels[chosen], minlength=candidates.n_labels)
            / candidates.n_rows
        )

    def _choose(self, candidates: Candidates, values: np.ndarray, multiclass: bool) -> np.ndarray:
        is_above = values > self._of(candidates)
        if not (multiclass or self.at_least_one):
            return is_above
        is_best = np.zeros(len(values), dtype=bool)
        is_best[candidates.best(values)] = True
        if multiclass:  # With a minimum precision, even the best class must pass its threshold.
            return is_best if self.corrections is None else is_best & is_above
        has_label = np.zeros(candidates.n_rows, dtype=bool)
        has_label[candidates.rows[is_above]] = True
        return is_above | (is_best & ~has_label[candidates.rows])

    def _of(self, candidates: Candidates) -> np.ndarray:
        return self.at[candidates.labels] if self.at.ndim else self.at


def _bins(values: np.ndarray) -> np.ndarray:
    """How many of the levels lie below each score."""
    if np.isnan(values).any():  # it would pass the clip, and become an index
        raise ValueError("The scores hold NaN, so no threshold can be learned from them.")
    return np.ceil(values * _STEPS - 0.5).clip(0, _STEPS).astype(np.intp)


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
    for _ in range(_NEWTON_STEPS):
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
