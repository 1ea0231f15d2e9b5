"""Encode a date as a day number, and as its phase in the day, the week and the year."""

import re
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
"""Each part's positions among the encoded values: a day number, three sines and three cosines."""
CYCLES_IN_DAYS = {"hour": 1.0, "weekday": 7.0, "season": 365.2425}


def is_part_used(dates: str, column: str, part: str) -> bool:
    """Tell whether a part of a date column is used as a feature.

    `dates` is "all", "none", or a list such as "created:weekday,born:trend".
    """
    return dates == "all" or f",{column}:{part}," in f",{dates},"


def check_dates(dates: str, schema: Schema) -> None:
    if dates in ("all", "none"):
        return
    names, unknown = [each.name for each in schema.features if each.kind == "date"], f",{dates},"
    # The text is not split at commas, because a column name may contain one.
    for name, part in product(names, PARTS):
        unknown = re.sub(f",{re.escape(name)}:{part}(?=,)", "", unknown)
    if unknown != ",":
        raise InputError(
            f"dates names no part of a date column in {unknown[1:-1]!r}. Give all, none, or a "
            f"list such as created:weekday,born:trend. The parts are {listed([*PARTS])}, and the "
            f"date columns are: {listed(names) or 'none'}."
        )


def learn_dates(column: Column, values: pd.Series, dates: str) -> dict[str, Any]:
    days = days_since_1970(values.dropna())
    return {
        "parts": [part for part in PARTS if is_part_used(dates, column.name, part)],
        "span": [days.min(), days.max()] if len(days) else None,
    }


def date_encoder(learned: dict[str, Any]) -> Callable[[pd.Series], np.ndarray]:
    places = sorted(place for part in learned["parts"] for place in PARTS[part])
    cycles = tuple(CYCLES_IN_DAYS.values())

    def encode(values: pd.Series) -> np.ndarray:
        days = days_since_1970(values)[:, None]
        angles = 2 * np.pi * (days % cycles) / cycles
        # Without clipping, new rows would move ever farther from the training rows as years pass.
        days = days.clip(*learned["span"]) if learned["span"] else days
        return np.hstack([days, np.sin(angles), np.cos(angles)])[:, places].round(9)

    return encode
