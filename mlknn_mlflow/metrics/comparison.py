"""Whether one model is better than another on the same rows, beyond what luck would do."""

from typing import Literal, NamedTuple

import numpy as np

from mlknn_mlflow.metrics.evaluation import Evaluation
from mlknn_mlflow.metrics.intervals import margins
from mlknn_mlflow.metrics.table import METRICS

FEWEST_ROWS = 30


class Contest(NamedTuple):
    """The first model against the second."""

    outcome: Literal["better", "worse", "tie", "none"]
    metric: str
    rows: int = 0
    difference: float | None = None
    """The first model's value of the metric, less the second's."""
    interval: tuple[float, float] | None = None
    """Holds the true difference with a chance of 95%."""
    reason: str = ""

    @property
    def finding(self) -> str:
        """The outcome in words, to stand between the two models' names."""
        return {
            "better": "is better than",
            "worse": "is worse than",
            "tie": "is not clearly better or worse than",
            "none": "cannot be compared with",
        }[self.outcome]


def paired_contest(
    first: Evaluation, second: Evaluation, metric: str, groups: np.ndarray
) -> Contest:
    distinct, codes = np.unique(groups, return_inverse=True)
    n_rows = len(codes)
    if len(distinct) < FEWEST_ROWS:
        unit = "rows" if len(distinct) == n_rows else "groups of rows"
        reason = f"only {len(distinct)} {unit} are new to both, and {FEWEST_ROWS} are needed"
        return Contest("none", metric, n_rows, reason=reason)
    measure = METRICS[metric].of
    ours, theirs = measure(first), measure(second)
    difference = ours - theirs
    margin = float(
        margins(lambda rows: measure(first.of_rows(rows)) - measure(second.of_rows(rows)), codes)
    )
    if np.isnan(difference + margin):
        return Contest("none", metric, n_rows, reason=f"{metric} is undefined on these rows")
    interval = difference - margin, difference + margin
    reason = (
        f"{metric} {ours:.4f} against {theirs:.4f} on {n_rows:,} rows new to both; "
        f"the difference lies from {interval[0]:+.4f} to {interval[1]:+.4f}"
    )
    if abs(difference) <= margin + 1e-12:
        return Contest("tie", metric, n_rows, difference, interval, reason)
    is_better = (difference > 0) == METRICS[metric].higher_is_better
    return Contest("better" if is_better else "worse", metric, n_rows, difference, interval, reason)
