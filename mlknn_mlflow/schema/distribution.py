"""How the measures of many columns are distributed, computed for all of them at once."""

from typing import NamedTuple, Self

import numpy as np

LEVELS = np.array([0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
LOWER_QUARTILE, MEDIAN, UPPER_QUARTILE = 2, 3, 4  # These are positions in LEVELS.

# A quantile is the mean of five neighbouring values, and the three most extreme values at either
# end take no part. So no quantile gives away the value of a single row.
_WINDOW = np.arange(-2, 3)
_MARGIN = 5
FEWEST_VALUES = 2 * _MARGIN + 1

_FAR = 2  # A value is far outside a range if it lies this many times the range's width beyond it.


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

    @classmethod
    def of(
        cls, measures: np.ndarray, least_width: np.ndarray, training: "Distribution | None" = None
    ) -> Self:
        """Count the measures against the quantiles of `training`, or else against their own."""
        ordered = np.sort(np.where(measures == 0, np.nan, measures))  # NaN comes last.
        filled, nonzero = _count(measures == measures), _count(ordered == ordered)
        quantiles = _quantiles(ordered, nonzero)

        marks = training.quantiles if training else quantiles
        below = np.column_stack([_count(ordered < mark[:, None]) for mark in marks.T])
        low, high = marks[:, :1], marks[:, -1:]
        width = np.where(least_width[:, None] > 0, least_width[:, None], np.abs(low))
        reach = _FAR * np.maximum(high - low, width)
        return cls(
            measures.shape[1],
            filled,
            nonzero,
            _longest_runs(ordered) * (nonzero > 0),
            quantiles,
            below,
            outside=below[:, 0] + _count(ordered > high),
            far_outside=_count(ordered < low - reach) + _count(ordered > high + reach),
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


def _longest_runs(ordered: np.ndarray) -> np.ndarray:
    """Find for each column the longest run of equal values."""
    longest = np.ones(len(ordered), np.int32)
    is_repeat = np.zeros((len(ordered), ordered.shape[1] + 1), dtype=bool)
    is_repeat[:, 1:-1] = ordered[:, 1:] == ordered[:, :-1]
    starts, ends = np.flatnonzero(np.diff(is_repeat.ravel())).reshape(-1, 2).T
    np.maximum.at(longest, starts // is_repeat.shape[1], (ends - starts + 1).astype(np.int32))
    return longest
