"""Confidence intervals from a jackknife, for one model and for the difference between two."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mlknn_mlflow.metrics.evaluation import Evaluation
from mlknn_mlflow.metrics.table import METRICS, metrics_of

_BLOCKS = 40
_MOST_CANDIDATES = 200_000

FEWEST_ROWS = 30


def margins(measure: Callable[[np.ndarray], object], groups: np.ndarray) -> np.ndarray:
    """Return half the width of the confidence interval of each value that `measure` gives.

    `measure` takes a mask of rows. `groups` numbers the rows' groups from 0, and a group is never
    split between blocks.
    """
    n_groups = groups.max() + 1
    count = min(_BLOCKS, n_groups)
    blocks = np.random.default_rng(0).permutation(n_groups)[groups] % count
    values = np.array([measure(blocks != block) for block in range(count)])
    return stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * values.var(axis=0))


def intervals(
    evaluation: Evaluation, values: Mapping[str, float], groups: np.ndarray | None = None
) -> dict[str, tuple[float, float]]:
    """Return each metric's confidence interval. For a large table, a sample gives the width."""
    codes = np.arange(evaluation.n_rows) if groups is None else pd.factorize(groups)[0]
    is_sampled = evaluation.sampled_groups(_MOST_CANDIDATES, int(codes.max(initial=0)) + 1, _BLOCKS)
    if is_sampled.sum() < 2:
        return {}
    is_kept = is_sampled[codes]
    sample, codes = evaluation.of_rows(is_kept), pd.factorize(codes[is_kept])[0]
    widths = margins(lambda rows: [*metrics_of(sample.of_rows(rows)).values()], codes)
    found = {}
    for name, width in zip(metrics_of(sample), widths * np.sqrt(is_sampled.mean()), strict=True):
        highest = evaluation.truth.shape[1] - 1 if name == "coverage" else 1
        if not np.isnan(values[name] + width):
            found[name] = max(values[name] - width, 0), min(values[name] + width, highest)
    return found


class Comparison(NamedTuple):
    """The result of comparing the first model with the second on the same rows."""

    outcome: Literal["better", "worse", "tie", "none"]
    metric: str
    rows: int = 0
    difference: float | None = None
    """The first model's value of the metric minus the second model's value."""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval of the difference."""
    reason: str = ""

    @property
    def finding(self) -> str:
        """Describe the outcome with words that fit between the names of the two models."""
        return {
            "better": "is better than",
            "worse": "is worse than",
            "tie": "is not clearly better or worse than",
            "none": "cannot be compared with",
        }[self.outcome]


def paired_comparison(
    first: Evaluation, second: Evaluation, metric: str, groups: np.ndarray
) -> Comparison:
    distinct, codes = np.unique(groups, return_inverse=True)
    n_rows = len(codes)
    if len(distinct) < FEWEST_ROWS:
        unit = "rows" if len(distinct) == n_rows else "groups of rows"
        reason = f"only {len(distinct)} {unit} are new to both, and {FEWEST_ROWS} are needed"
        return Comparison("none", metric, n_rows, reason=reason)
    measure = METRICS[metric].of
    ours, theirs = measure(first), measure(second)
    difference = ours - theirs
    margin = float(
        margins(lambda rows: measure(first.of_rows(rows)) - measure(second.of_rows(rows)), codes)
    )
    if np.isnan(difference + margin):
        return Comparison("none", metric, n_rows, reason=f"{metric} is undefined on these rows")
    interval = difference - margin, difference + margin
    reason = (
        f"{metric} {ours:.4f} against {theirs:.4f} on {n_rows:,} rows new to both; "
        f"the 95% confidence interval of the difference is {interval[0]:+.4f} to {interval[1]:+.4f}"
    )
    if abs(difference) <= margin + 1e-12:
        return Comparison("tie", metric, n_rows, difference, interval, reason)
    is_better = (difference > 0) == METRICS[metric].higher_is_better
    return Comparison(
        "better" if is_better else "worse", metric, n_rows, difference, interval, reason
    )
