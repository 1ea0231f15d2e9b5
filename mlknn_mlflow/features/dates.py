"""A date as its day, and as its place in the day, the week and the year."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Column, Schema
from mlknn_mlflow.schema.dates import days_since_1970
from mlknn_mlflow.wording import listed

PARTS = {"trend": [0], "hour": [1, 4], "weekday": [2, 5], "season": [3, 6]}
"""Each part's places among the day, three sines and three cosines."""
CYCLES_IN_DAYS = {"hour": 1.0, "weekday": 7.0, "season": 365.2425}


def uses(dates: str, column: str, part: str) -> bool:
    """`dates` is "all", "none", or a list such as "created:weekday,born:trend"."""
    return dates == "all" or f",{column}:{part}," in f",{dates},"


def check_dates(dates: str, schema: Schema) -> None:
    if dates in ("all", "none"):
        return
    names, unknown = [each.name for each in schema.features if each.kind == "date"], f",{dates},"
    for name, part in product(names, PARTS):  # not split at commas, which a name may hold
        unknown = unknown.replace(f",{name}:{part},", ",")
    if unknown != ",":
        raise InputError(
            f"dates names no part of a date column in {unknown[1:-1]!r}. Give all, none, or a "
            f"list such as created:weekday,born:trend. The parts are {listed([*PARTS])}, and the "
            f"date columns are: {listed(names) or 'none'}."
        )


def learn_dates(column: Column, values: pd.Series, dates: str) -> dict[str, Any]:
    days = days_since_1970(values.dropna())
    return {
        "parts": [part for part in PARTS if uses(dates, column.name, part)],
        "span": [days.min(), days.max()] if len(days) else None,
    }


def date_encoder(learned: dict[str, Any]) -> Callable[[pd.Series], np.ndarray]:
    places = sorted(place for part in learned["parts"] for place in PARTS[part])
    cycles = tuple(CYCLES_IN_DAYS.values())

    def encode(values: pd.Series) -> np.ndarray:
        days = days_since_1970(values)[:, None]
        angles = 2 * np.pi * (days % cycles) / cycles
        # Or else a row would move ever farther from all training rows as the years pass.
        days = days.clip(*learned["span"]) if learned["span"] else days
        return np.hstack([days, np.sin(angles), np.cos(angles)])[:, places].round(9)

    return encode
