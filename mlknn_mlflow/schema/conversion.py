"""The one converter of cells. What it makes of a cell depends on that cell and its `Column`."""

from collections.abc import Callable

import pandas as pd

from mlknn_mlflow.schema.categories import as_words, to_categories
from mlknn_mlflow.schema.columns import Column, Kind
from mlknn_mlflow.schema.dates import to_dates
from mlknn_mlflow.schema.numbers import to_booleans, to_numbers
from mlknn_mlflow.schema.pictures import to_pictures
from mlknn_mlflow.schema.vectors import to_vectors

_CONVERTERS: dict[Kind, Callable[[Column, pd.Series], pd.Series]] = {
    "number": to_numbers,
    "boolean": to_booleans,
    "category": to_categories,
    "text": lambda _, values: as_words(values),
    "date": to_dates,
    "vector": to_vectors,
    "image": to_pictures,
}


def convert(column: Column, values: pd.Series) -> pd.Series:
    """Raw or already converted cells in the canonical form of the column's kind.

    Numbers and booleans become float64, categories and text `str`, dates naive datetime64
    (UTC where a zone was given), vectors float64 arrays, and pictures `Picture`. Gaps are NaN, NaT
    or None.
    """
    converted = _CONVERTERS[column.kind](column, values)
    return converted if converted.name == column.name else converted.rename(column.name)
