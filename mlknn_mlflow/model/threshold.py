"""Turn scores into decisions and probabilities, with rules learned on out-of-sample scores."""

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
_SMOOTHING = 5  # The curve is smoothed over so many levels, because a sharp peak is mostly chance.
# With so many rows, a label's own threshold gets the same weight as the common threshold.
_SHRINKAGE = 30
_EPS = 1e-9
# Further digits depend on the batch that a row came in, and would break ties between equal rows.
_DIGITS = 12

NEVER = 1e9
"""A threshold that no score reaches."""
_STANDARD_ERRORS = 2.0
# This share of the allowed errors is kept in reserve, because the final model is trained on more
# rows and gives higher scores.
_RESERVE = 0.15
# Candidates with a lower probability are never predicted, and would only distort the fit.
_LOWEST = 0.1
_CENTRE = 1.0  # The threshold is expected near these log-odds.
_PRIOR = (
    1 / 0.25**2,
    1 / 0.5**2,
)  # These penalties pull a label's slope and offset towards the common ones.
_PARTS, _NEWTON_STEPS = 5, 8


class Threshold(NamedTuple):
    at: np.ndarray = np.array(0.5)
    """A label is predicted where its score is above this value, which may differ between labels."""
    at_least_one: bool = False
    curve: np.ndarray = np.array([[_EPS, 1 - _EPS], [_EPS, 1 - _EPS]])
    """The calibration curve: increasing scores, and the probability for each of them."""
    corrections: np.ndarray | None = None
    """Each label's correction of the curve. It is used only with a minimum precision."""
    prior: np.ndarray | None = None
    """For each label, the share of the training rows that have it."""
    applied: np.ndarray | None = None
    """For each label, the share of the training rows for which it is predicted out of sample."""

    @classmethod
    def fit_for_precision(cls, scores: Scores, truth: sparse.csr_array, target: float) -> Threshold:
        is_true = scores.candidates.among(truth)
        points, probabilities = _calibrate(_bins(scores.values), scores.values, is_true)
        # The highest scores matter most here, so the curve keeps rising up to the highest one.
        highest = max(scores.values.max(initial=0), points[-1] + _EPS)
        curve = np.array([[*points, highest], [*probabilities, (1 + probabilities[-1]) / 2]])
        at, corrections = for_precision(scores, is_true, curve, target)
        return cls(at, False, curve, corrections)

    @classmethod
    def fit(cls, scores: Scores, truth: sparse.csr_array, objective: str) -> Threshold:
        """Choose the threshold that is best for the objective, or for micro-F1 if none matters."""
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
            at = _per_label_thresholds(at, tallies[at_least_one])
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
    """Count for each score how many of the levels lie below it."""
    if np.isnan(values).any():  # NaN would pass the clipping and become an invalid index.
        raise ValueError("The scores hold NaN, so no threshold can be learned from them.")
    return np.ceil(values * _STEPS - 0.5).clip(0, _STEPS).astype(np.intp)


def _sweep(
    bins: np.ndarray,
    is_true: np.ndarray,
    candidates: Candidates,
    truth: sparse.csr_array,
    metric: Metric,
) -> Counts:
    """Compute the counts that the metric needs, with a leading axis over the threshold levels."""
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
    """Return the best level and its gain along the first axis. In a tie, take the middle level."""
    smooth = uniform_filter1d(gains.clip(-1), _SMOOTHING, axis=0, mode="nearest").round(12)
    best = smooth.max(axis=0)
    so_far = (smooth == best).cumsum(axis=0)
    return _LEVELS[(2 * so_far >= so_far[-1]).argmax(axis=0)], best


def _per_label_thresholds(common: np.ndarray, labels: Counts) -> np.ndarray:
    trust = labels.relevant / (labels.relevant + _SHRINKAGE)
    return common + trust * (_peak(labels.f1())[0] - common)


def _calibrate(bins: np.ndarray, values: np.ndarray, is_true: np.ndarray) -> np.ndarray:
    """Fit an isotonic regression over the levels, and join the centres of its steps by lines."""
    cells = np.bincount(bins)
    used = np.flatnonzero(cells)
    if not len(used):
        return Threshold().curve
    sums = np.bincount(bins, values)[used]
    hits = np.bincount(bins[is_true], minlength=len(cells))[used]
    cells = cells[used]
    starts = isotonic_regression(hits / cells, weights=cells).blocks[:-1]
    cells, sums, hits = (np.add.reduceat(each, starts) for each in (cells, sums, hits))
    # Adding half a hit and half a miss to each step keeps a few rows from giving 0 or 1.
    return np.array([sums / cells, np.maximum.accumulate((hits + 0.5) / (cells + 1))])


def for_precision(
    scores: Scores, is_true: np.ndarray, curve: np.ndarray, target: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's threshold, and its correction of the common calibration curve.

    If the probabilities were true, one common threshold would be optimal. So each label's
    probabilities are corrected as far as its rows support it. The threshold is then chosen with
    corrections that were fitted without the row in question.
    """
    probabilities, n_labels = np.interp(scores.values, *curve), scores.candidates.n_labels
    kept = np.flatnonzero(probabilities > _LOWEST)
    rows, labels = scores.candidates.rows[kept], scores.candidates.labels[kept]
    probabilities, is_true = probabilities[kept], is_true[kept]
    out_of_sample_probabilities = np.empty(len(kept))
    for part in range(_PARTS):
        in_part = rows % _PARTS == part
        others = fit_corrections(
            probabilities[~in_part], labels[~in_part], is_true[~in_part], n_labels
        )
        out_of_sample_probabilities[in_part] = corrected(
            probabilities[in_part], others[:, labels[in_part]]
        )
    corrections, threshold = (
        fit_corrections(probabilities, labels, is_true, n_labels),
        lowest_threshold(out_of_sample_probabilities, is_true, target),
    )
    if threshold is None:
        return np.full(n_labels, NEVER), corrections
    slopes, offsets = corrections
    needed = expit((logit(threshold) - _CENTRE - offsets) / slopes + _CENTRE).clip(_LOWEST)
    return np.interp(needed, curve[1], curve[0], right=NEVER), corrections


def corrected(probabilities: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    slopes, offsets = corrections
    return expit(slopes * (logit(probabilities) - _CENTRE) + _CENTRE + offsets)


def fit_corrections(
    probabilities: np.ndarray, labels: np.ndarray, is_true: np.ndarray, n_labels: int
) -> np.ndarray:
    """Fit a logistic regression for each label with Newton's method."""
    x, found = logit(probabilities) - _CENTRE, np.array([np.ones(n_labels), np.zeros(n_labels)])
    for _ in range(_NEWTON_STEPS):
        now = corrected(probabilities, found[:, labels])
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
        # The slope stays positive, so that a higher score still means a higher probability.
        found[0] = found[0].clip(0.2)
    return found


def lowest_threshold(probabilities: np.ndarray, is_true: np.ndarray, target: float) -> float | None:
    """Return the lowest threshold whose precision is clearly above the target, by a score test."""
    target += _RESERVE * (1 - target)
    order = np.argsort(-probabilities, kind="stable")
    falling, counts = np.append(probabilities[order], _LOWEST / 2), np.arange(1, len(order) + 1)
    margins = _STANDARD_ERRORS * np.sqrt(target * (1 - target) / counts)
    holds = (is_true[order].cumsum() / counts >= target + margins) & (falling[:-1] > falling[1:])
    if not holds.any():
        return None
    last = np.flatnonzero(holds)[-1]
    return float(falling[last : last + 2].mean())
