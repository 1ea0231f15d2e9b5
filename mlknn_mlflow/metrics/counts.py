"""Metrics of predicted label sets, as formulas over counts."""

from typing import NamedTuple

import numpy as np


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide counts, taking 0/0 as 0."""
    return part / np.maximum(whole, 1)


class Counts(NamedTuple):
    """Counts for each row or each label, along the last axis.

    Leading axes are kept by every formula, so one call can measure many thresholds.
    """

    hits: np.ndarray
    predicted: np.ndarray
    relevant: np.ndarray
    size: int
    """How many decisions each count is out of."""

    @classmethod
    def of(cls, lines: np.ndarray, is_hit: np.ndarray, relevant: np.ndarray, size: int) -> Counts:
        """`lines` holds the row, or the label, of each prediction."""
        hits, predicted = (
            np.bincount(each, minlength=len(relevant)) for each in (lines[is_hit], lines)
        )
        return cls(hits, predicted, relevant, size)

    def pooled(self) -> Counts:
        hits, predicted, relevant = (counts.sum(axis=-1) for counts in self[:3])
        return Counts(hits, predicted, relevant, self.size * self.relevant.shape[-1])

    def mistakes(self) -> np.ndarray:
        return self.predicted + self.relevant - 2 * self.hits

    def accuracy(self) -> np.ndarray:
        return 1 - self.mistakes() / self.size

    def jaccard(self) -> np.ndarray:
        return ratio(self.hits, self.predicted + self.relevant - self.hits)

    def precision(self) -> np.ndarray:
        return ratio(self.hits, self.predicted)

    def recall(self) -> np.ndarray:
        return ratio(self.hits, self.relevant)

    def f1(self) -> np.ndarray:
        return ratio(2 * self.hits, self.predicted + self.relevant)


def mean_over_rows(rows: Counts, values: np.ndarray) -> np.ndarray:
    """A row with no label, and none predicted, is perfect."""
    return np.where(rows.predicted + rows.relevant == 0, 1.0, values).mean(axis=-1)


def mean_over_labels(labels: Counts, values: np.ndarray) -> np.ndarray:
    """Labels that no row has are left out."""
    occurring = labels.relevant > 0
    if not occurring.any():
        return np.full(values.shape[:-1], np.nan)
    return values[..., occurring].mean(axis=-1)
