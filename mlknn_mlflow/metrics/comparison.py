"""Whether one model is better than another on the same rows, beyond what luck would do."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from mlknn_mlflow.metrics.outcome import Outcome
from mlknn_mlflow.metrics.table import METRICS, multilabel_metrics

FEWEST_ROWS = 30
_BLOCKS = 40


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


def paired_contest(first: Outcome, second: Outcome, metric: str, groups: np.ndarray) -> Contest:
    """The interval is a jackknife's, which leaves out blocks of whole groups in turn."""
    distinct, codes = np.unique(groups, return_inverse=True)
    n_rows = len(codes)
    if len(distinct) < FEWEST_ROWS:
        unit = "rows" if len(distinct) == n_rows else "groups of rows"
        reason = f"only {len(distinct)} {unit} are new to both, and {FEWEST_ROWS} are needed"
        return Contest("none", metric, n_rows, reason=reason)

    def values(rows: np.ndarray) -> tuple[float, float]:
        return _value(first, rows, metric), _value(second, rows, metric)

    count = min(_BLOCKS, len(distinct))
    blocks = np.random.default_rng(0).permutation(len(distinct))[codes] % count
    ours, theirs = values(blocks >= 0)
    others = np.array([np.subtract(*values(blocks != block)) for block in range(count)])
    margin = float(stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * others.var()))
    difference = ours - theirs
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


def _value(outcome: Outcome, rows: np.ndarray, metric: str) -> float:
    needs_scores = METRICS[metric].reads == "scores" and outcome.scores is not None
    scores = outcome.scores[rows] if needs_scores and outcome.scores is not None else None
    return multilabel_metrics(outcome.truth[rows], outcome.chosen[rows], scores)[metric]
