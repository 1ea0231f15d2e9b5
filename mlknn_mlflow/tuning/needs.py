"""The memory and the time that a search will need, told before it starts."""

from collections.abc import Sequence
from typing import NamedTuple

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.encoding import Encoded
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.limits import memory_bytes
from mlknn_mlflow.scorers.axes import are_few_labels
from mlknn_mlflow.scorers.base import Cost, Scorer
from mlknn_mlflow.tuning.schedule import FINALISTS
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.validation import Validation
from mlknn_mlflow.wording import counted

_FEWEST_SLOW_ROWS = 50_000
_LONG_SECONDS = 600
_MOST_VOTERS = 100


def require_room(data: Dataset, scorers: Sequence[Scorer], folds: int) -> None:
    """Refuse a search that cannot fit in memory, before its first trial."""
    n_rows, n_labels = data.labels.shape
    own = max(scorer.largest_sample or n_rows for scorer in scorers)
    scored = min(n_rows, max(own, n_rows // folds, data.n_test_rows))
    if are_few_labels(min(own, n_rows), n_labels):
        scores = (scored + n_labels) * n_labels  # with their covariance
    else:
        scores = scored * min(n_labels, _MOST_VOTERS * data.labels.nnz / n_rows)
    needed = 8 * (5 * data.X.size + 8 * scores)  # so many copies of each does a fit hold
    if needed > memory_bytes():
        raise InputError(
            f"Tuning {n_rows:,} rows with {data.X.shape[1]:,} features and {n_labels:,} labels "
            f"needs about {needed / 1e9:,.0f} GB, and this machine has "
            f"{memory_bytes() / 1e9:.0f} GB.\nUse fewer rows, or drop the rarest labels."
        )


class Forecast(NamedTuple):
    n_rows: int
    thread_seconds: float
    cost: Cost

    def warning(self, threads: int) -> str | None:
        seconds = self.thread_seconds / threads
        if seconds < _LONG_SECONDS:
            return None
        return (
            f"{self.cost.what} among {self.n_rows:,} rows will take about {_duration(seconds)} on "
            f"{counted(threads, 'thread')}. {self.cost.remedy}"
        )


def forecast(
    validation: Validation, encoded: Encoded, scorers: Sequence[Scorer], settings: Settings
) -> Forecast | None:
    """Estimate the time of the finalists, the refit and the test, if there are many rows."""
    data = validation.data
    if data.n_rows < _FEWEST_SLOW_ROWS:
        return None
    rows = Space.fit(encoded, None, "standard" if settings.space == "wide" else "none", "none")[1]
    cost = next(filter(None, (scorer.cost(rows) for scorer in scorers)), None)
    if cost is None:
        return None
    finalist = sum(
        len(train) / data.n_rows * (cost.own_share * len(train) + len(held))
        for train, held in validation.folds
    )
    queries = FINALISTS * finalist + cost.own_share * data.n_rows + data.n_test_rows
    return Forecast(data.n_rows, cost.seconds_per_row * queries, cost)


def _duration(seconds: float) -> str:
    minutes = seconds / 60
    return f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
