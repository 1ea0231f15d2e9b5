"""How the measures of many columns are distributed, computed for all of them at once."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import rel_entr

from mlknn_mlflow.compiling import kernel

LEVELS = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
LOWER_QUARTILE, MEDIAN, UPPER_QUARTILE = 2, 3, 4  # These are positions in LEVELS.

# A quantile is the mean of five neighbouring values, and the three most extreme values at either
# end take no part. So no quantile gives away the value of a single row.
_WINDOW = np.arange(-2, 3)
_MARGIN = 5
FEWEST_VALUES = 2 * _MARGIN + 1

_FAR = 2  # A value is far outside a range if it lies this many times the range's width beyond it.

# The chance that ordinary rows pass for a change in any one of a set of tests.
_FALSE_ALARM_RATE = 0.002
_LEAST_DRIFT, _LEAST_RELATIVE_DRIFT = 0.05, 0.5


class Distribution(NamedTuple):
    """Counts and quantiles, with one entry for each column.

    Zeros are counted apart, and all that follows `nonzero` leaves them out. Otherwise the quantiles
    of a flag or a word count would all be zero.
    """

    n_rows: int
    filled: np.ndarray
    nonzero: np.ndarray
    commonest: np.ndarray
    """How many rows have the column's most frequent value."""
    quantiles: np.ndarray
    """Of shape (columns, levels). They are zero for a column with too few values."""
    below: np.ndarray
    """How many values lie below each of the training quantiles."""
    outside: np.ndarray
    """How many values lie outside the range from the first training quantile to the last."""
    far_outside: np.ndarray

    @property
    def are_constant(self) -> np.ndarray:
        return np.maximum(self.commonest, self.filled - self.nonzero) == self.filled

    @classmethod
    def of(
        cls, measures: np.ndarray, least_width: np.ndarray, training: Distribution | None = None
    ) -> Self:
        """Count the measures against the quantiles of `training`, or else against their own."""
        ordered = np.sort(np.where(measures == 0, np.nan, measures))  # NaN comes last.
        filled, nonzero = _count(measures == measures), _count(ordered == ordered)
        quantiles = _quantiles(ordered, nonzero)

        marks = training.quantiles if training else quantiles
        low, high = marks[:, :1], marks[:, -1:]
        width = np.where(least_width[:, None] > 0, least_width[:, None], np.abs(low))
        reach = _FAR * np.maximum(high - low, width)
        # A value is above a limit if it is not below the next larger float.
        upper_limits = np.nextafter(np.hstack([high, high + reach]), np.inf)
        limits = np.hstack([marks, low - reach, upper_limits])
        below, commonest = np.zeros(limits.shape, np.int32), np.zeros_like(nonzero)
        _count_sorted(ordered, nonzero, limits, below, commonest)
        far_below, not_above, not_far_above = below[:, len(LEVELS) :].T
        return cls(
            measures.shape[1],
            filled,
            nonzero,
            commonest,
            quantiles,
            below[:, : len(LEVELS)],
            outside=below[:, 0] + nonzero - not_above,
            far_outside=far_below + nonzero - not_far_above,
        )


def _count(marks: np.ndarray) -> np.ndarray:
    return marks.sum(axis=1, dtype=np.int32)


def _quantiles(ordered: np.ndarray, counts: np.ndarray) -> np.ndarray:
    quantiles = np.zeros((len(ordered), len(LEVELS)))
    columns = np.flatnonzero(counts >= FEWEST_VALUES)
    last = counts[columns, None] - 1
    centres = np.rint(LEVELS * last).astype(int).clip(_MARGIN, last - _MARGIN)
    windows = ordered[columns[:, None, None], centres[:, :, None] + _WINDOW]
    # Clipping undoes the rounding error in a mean of equal values.
    quantiles[columns] = windows.mean(axis=2).clip(windows[:, :, 0], windows[:, :, -1])
    return quantiles


@kernel
def _count_sorted(
    ordered: np.ndarray,
    counts: np.ndarray,
    limits: np.ndarray,
    below: np.ndarray,
    longest_run: np.ndarray,
) -> None:
    """Count each column's values below each of its limits, and its longest run of equal values."""
    for column in range(len(ordered)):
        values = ordered[column, : counts[column]]
        for at in range(limits.shape[1]):
            total = 0
            for row in range(len(values)):
                total += values[row] < limits[column, at]
            below[column, at] = total
        run = 0
        for row in range(len(values)):
            run = run + 1 if row > 0 and values[row] == values[row - 1] else 1
            longest_run[column] = max(longest_run[column], run)


class ShareChange(NamedTuple):
    """Each field is a number, or an array with one entry for each column or label."""

    before: Any
    now: Any
    is_significant: Any
    """Whether sampling error is too small to explain the difference."""

    @classmethod
    def of(cls, before: Any, n_before: Any, now: Any, n_now: Any, n_tests: int = 1) -> Self:
        """Compare two shares of so many rows by a G-test, with Bonferroni's correction."""
        pooled = share(before * n_before + now * n_now, n_before + n_now).clip(1e-12, 1 - 1e-12)
        evidence = n_before * _divergence(before, pooled) + n_now * _divergence(now, pooled)
        return cls(before, now, evidence > np.log(n_tests / _FALSE_ALARM_RATE))

    @property
    def rest(self) -> ShareChange:
        """Return the same change for the share of all other rows."""
        return ShareChange(1 - self.before, 1 - self.now, self.is_significant)

    @property
    def has_drifted(self) -> Any:
        """Whether the change is also large enough to matter, in points and as a ratio."""
        smallest = np.min([self.before, self.now, 1 - self.before, 1 - self.now], axis=0)
        return self.moved(np.maximum(_LEAST_DRIFT, _LEAST_RELATIVE_DRIFT * smallest))

    def rose(self, by: Any) -> Any:
        return self.is_significant & (self.now - self.before > by)

    def moved(self, by: Any) -> Any:
        return self.is_significant & (np.abs(self.now - self.before) > by)

    def fell_below(self, part: float) -> Any:
        """Tell whether less than this part of the earlier share is left."""
        return self.is_significant & (self.now < part * self.before)

    def at(self, position: int) -> ShareChange:
        return ShareChange(*(values[position] for values in self))

    def in_words(self, what: str) -> str:
        return f"{percent(self.now)} of {what}, against {percent(self.before)} in training"


def share(count: Any, total: Any) -> Any:
    """Divide, and give 0 where the total is 0."""
    return np.divide(count, np.maximum(total, 1e-12))


def percent(value: float) -> str:
    """Write a share so that neither a few rows nor nearly all are rounded to none or all."""
    return f"{value:.1%}" if 0 < min(value, 1 - value) < 0.02 else f"{value:.0%}"


def _divergence(observed: Any, expected: Any) -> Any:
    return rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)
