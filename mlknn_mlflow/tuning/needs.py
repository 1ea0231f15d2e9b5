"""The memory and the time that a search will need, told before it starts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.limits import memory_bytes
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators.mlknn import MOST_TEACHING_ROWS
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.neighbors import NeighborIndex
from mlknn_mlflow.threads import seconds_on_one_thread
from mlknn_mlflow.tuning.profile import Profile
from mlknn_mlflow.tuning.runners import FINALISTS
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.wording import counted

_FEWEST_SLOW_ROWS = 50_000
_LONG_SECONDS = 600
_TIMED_ROWS = 256


def require_room(data: Dataset, settings: Settings) -> None:
    """Refuse a search that cannot fit in memory, before it allocates."""
    n_rows, n_labels = data.Y.shape
    cells = data.X.size  # of a sparse matrix, the filled ones
    voters = n_rows
    if settings.search == "approximate" and settings.learners == "mlknn":
        voters = min(n_rows, max(MOST_TEACHING_ROWS, n_rows // settings.folds, len(data.Y_test)))
    # A fit holds about five copies of the features, and eight of the votes and their covariance.
    needed = 8 * (5 * cells + 8 * (voters + n_labels) * n_labels)
    if needed > memory_bytes():
        raise InputError(
            f"Tuning {n_rows:,} rows with {data.X.shape[1]:,} features and {n_labels:,} labels "
            f"needs about {needed / 1e9:,.0f} GB, and this machine has "
            f"{memory_bytes() / 1e9:.0f} GB.\nUse fewer rows, or drop the rarest labels."
        )


class Forecast(NamedTuple):
    n_rows: int
    thread_seconds: float
    is_sparse: bool

    def warning(self, threads: int) -> str | None:
        seconds = self.thread_seconds / threads
        if seconds < _LONG_SECONDS:
            return None
        remedy = "Try --search approximate, or spread the work with --scheduler."
        if self.is_sparse:
            remedy = (
                "Sparse rows are always searched exactly. Spread the work with --scheduler, or "
                "turn text into embeddings for --search approximate."
            )
        return (
            f"Exact search among {self.n_rows:,} rows will take about {_duration(seconds)} on "
            f"{counted(threads, 'thread')}. {remedy}"
        )


def forecast(profile: Profile, settings: Settings) -> Forecast | None:
    """Time the exact search on a few rows, if there are many and it will be used."""
    data = profile.data
    if len(data.Y) < _FEWEST_SLOW_ROWS:
        return None
    scaling = "standard" if settings.space == "wide" else "none"
    rows = Space.fit(profile.encoded, data.Y, scaling, "none")[1]
    is_sparse = sparse.issparse(rows)
    if settings.search == "approximate" and not is_sparse:
        return None
    index = NeighborIndex(rows, settings.choices.get("distance", ["euclidean"])[0])
    some = np.linspace(0, len(data.Y) - 1, _TIMED_ROWS).astype(int)
    took = seconds_on_one_thread(lambda: index.leave_one_out(10, some))
    queries = _queries(len(data.Y), len(data.Y_test), settings.folds, symmetric=not is_sparse)
    return Forecast(len(data.Y), took / len(some) * queries, is_sparse)


def _queries(n_rows: int, n_test: int, folds: int, symmetric: bool) -> float:
    """The work of the finalists, the refit and the test, in queries against all rows."""
    own = 0.5 if symmetric else 1.0
    train = 1 - 1 / folds
    fold = train * (own * train + 1 - train)
    return n_rows * (FINALISTS * folds * fold + own) + n_test


def _duration(seconds: float) -> str:
    minutes = seconds / 60
    return f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
