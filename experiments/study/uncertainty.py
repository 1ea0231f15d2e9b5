"""Gains over the k/2 rule, and how far they exceed the noise of cross-validation."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from experiments.study.measurements import FOLDS, LOSSES, METRICS, SETTINGS


class Interval(NamedTuple):
    low: float
    mean: float
    high: float


def interval(by_fold: pd.Series) -> Interval:
    """95%, with Nadeau and Bengio's correction, since the folds share their training rows."""
    error = by_fold.std() * np.sqrt(1 / len(by_fold) + 1 / (FOLDS - 1))
    reach = stats.t.ppf(0.975, len(by_fold) - 1) * error
    return Interval(by_fold.mean() - reach, by_fold.mean(), by_fold.mean() + reach)


def gains(folds: pd.DataFrame) -> pd.DataFrame:
    """Per fold, the percentage by which each metric is better than with Euclidean `half`.

    The unit is the mean over folds, so that a fold with a small loss does not count for more.
    """
    scores = folds.set_index([*SETTINGS, "fold"])[METRICS].sort_index()
    half = scores.xs(("euclidean", "half"), level=("distance", "postprocessor"))
    ahead = scores.sub(half).div(half.groupby("data").mean())
    signs = [-100 if name in LOSSES else 100 for name in METRICS]
    return (ahead * signs).reorder_levels(scores.index.names).sort_index()
