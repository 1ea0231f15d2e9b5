"""Choose the parts of the date columns that help to predict later rows from earlier ones.

Under random folds a date always seems to help, since rows of one week are alike. A model that
relies on this fails on later rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlknn_mlflow.data import Dataset, take_rows
from mlknn_mlflow.features.dates import CYCLES_IN_DAYS, PARTS, check_dates, is_part_used
from mlknn_mlflow.model import MLkNNClassifier
from mlknn_mlflow.schema.dates import days_since_1970
from mlknn_mlflow.scorers.mlknn import STRONG
from mlknn_mlflow.wording import listed

_PAST_SHARE = 0.6
_MOST_ROWS = 3_000
_MOST_CELLS = 500_000
_MOST_LABELS = 1_000  # The test model needs a matrix of labels × labels.
_FEWEST_ROWS = 50
_STRETCHES = 8
_STANDARD_ERRORS = 2.5


class Dates(NamedTuple):
    used: str
    """The value for the estimators' parameter `dates`."""
    times: np.ndarray | None
    """The times by which to validate forward, or None if random folds will do."""
    note: str | None = None


def choose_dates(data: Dataset, given: str | None) -> Dates:
    check_dates(given or "all", data.schema)
    names = [column.name for column in data.schema.features if column.kind == "date"]
    if not names or given == "all":
        return Dates("all", data.times)
    assert isinstance(data.X, pd.DataFrame)
    days = {name: _filled(days_since_1970(data.X[name])) for name in names}
    # Of several dates, the latest most likely tells when the row was created.
    clock = max(names, key=lambda name: _recency(days[name]))
    times = days[clock] if data.times is None else data.times
    used = given or _helpful_parts(data, days, times)
    if used == "none":
        note = (
            f"Not used, since they do not help on later rows: the dates in {listed(names)}. "
            "Name them in --ignore, or the model will still ask for them."
        )
        return Dates(used, data.times, note)
    note = f"Of the dates, these parts help on later rows, and are used: {used}."
    if data.times is not None or not is_part_used(used, clock, "trend"):
        return Dates(used, data.times, note)
    return Dates(used, times, f"{note} For test scores that hold later, give --time {clock}.")


def _filled(days: np.ndarray) -> np.ndarray:
    """Replace missing dates with the earliest date, so that they do not widen the time span."""
    return np.nan_to_num(days, nan=np.nan_to_num(np.fmin.reduce(days)))


def _recency(days: np.ndarray) -> float:
    """Return the median day. A column with few values, such as only 9999-12-31, ranks last."""
    return float(np.median(days)) if len(np.unique(days)) > 10 else -np.inf


def _helpful_parts(data: Dataset, days: dict[str, np.ndarray], times: np.ndarray) -> str:
    has_others = len(days) < len(data.schema.features)
    most_common = np.sort(np.argsort(-data.labels.sum(axis=0), kind="stable")[:_MOST_LABELS])
    labels = data.labels[:, most_common]
    schema = replace(
        data.schema, label_names=tuple(data.schema.label_names[at] for at in most_common)
    )
    most = min(_MOST_ROWS, _MOST_CELLS // len(most_common))
    order = np.argsort(times, kind="stable")
    order = order[np.linspace(0, len(order) - 1, min(most, len(order))).astype(int)]
    past, future = np.split(order, [round(_PAST_SHARE * len(order))])
    if not has_others or len(order) < _FEWEST_ROWS:
        return "none" if has_others else "all"
    X_past, X_future = take_rows(data.X, past), take_rows(data.X, future)

    def errors(dates: str) -> np.ndarray:
        model = MLkNNClassifier(**STRONG, scaling="standard", feature_weights="covariance")
        model.set_params(dates=dates).fit(X_past, labels[past], schema)
        return np.square(model.predict_proba(X_future) - labels[future].toarray()).sum(axis=1)

    without = errors("none")
    helpful = [
        f"{name}:{part}"
        for name, values in days.items()
        for part in PARTS
        # A cycle that the earlier rows have not completed would only repeat the trend.
        if np.ptp(values[past]) > CYCLES_IN_DAYS.get(part, 0)
        if _is_clear_gain(without - errors(f"{name}:{part}"))
    ]
    return ",".join(helpful) or "none"


def _is_clear_gain(gains: np.ndarray) -> bool:
    """Tell whether a gain holds across rows, across periods, and in the latest rows."""
    stretches = np.array([part.mean() for part in np.array_split(gains, _STRETCHES)])
    tests = (gains, _STANDARD_ERRORS), (stretches, _STANDARD_ERRORS), (gains[len(gains) // 2 :], 1)
    return all(
        part.mean() > errors * part.std() / np.sqrt(len(part)) + 1e-9 for part, errors in tests
    )
