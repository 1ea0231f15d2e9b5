"""One converter for each kind of column."""

from collections.abc import Callable

import pandas as pd

from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.columns import Column, Kind
from mlknn_mlflow.schema.dates import to_dates
from mlknn_mlflow.schema.numbers import to_booleans, to_numbers
from mlknn_mlflow.schema.vectors import to_vectors


def to_categories(values: pd.Series) -> pd.Series:
    # One gap is enough for pandas to save the code 3 as 3.0.
    return as_text(values).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


_CONVERTERS: dict[Kind, Callable[[Column, pd.Series], pd.Series]] = {
    "number": to_numbers,
    "boolean": to_booleans,
    "category": lambda _, values: to_categories(values),
    "text": lambda _, values: as_text(values),
    "date": to_dates,
    "vector": to_vectors,
}


def convert(column: Column, values: pd.Series) -> pd.Series:
    """Raw or already converted cells in the canonical form of the column's kind.

    Numbers and booleans become float64, categories and text `str`, dates naive datetime64
    (UTC where a zone was given), and vectors float64 arrays. Gaps are NaN, NaT or None.
    """
    return _CONVERTERS[column.kind](column, values).rename(column.name)
