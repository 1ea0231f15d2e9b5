"""One number for each cell, so that columns of every kind are summarised in the same way.

A number or a boolean stands for itself, a date for its day, a text for its length, a vector for its
projection on a fixed direction, and a category or a picture for its hash. A missing value is NaN.
Models store statistics of these numbers, so their meaning must never change.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.schema.columns import Column, Schema
from mlknn_mlflow.schema.dates import days_since_1970
from mlknn_mlflow.schema.identity import key_hashes, level_hashes, mixed
from mlknn_mlflow.schema.rows import Rows

_LARGEST = 1e100  # Sums and differences of such numbers cannot overflow.
_HASH_BITS_DROPPED = np.uint64(24)  # What remains of a hash is exact as a float.


def measures_of(rows: Rows, schema: Schema, columns: np.ndarray) -> np.ndarray:
    """Measure the feature columns at these positions. The result has shape (columns, rows)."""
    measures = np.empty((len(columns), len(rows)))

    def among(storage: str) -> tuple[np.ndarray, np.ndarray]:
        """Give the places of a storage's columns in the result, and within that storage."""
        positions = schema.positions_in(storage)
        places = np.flatnonzero(np.isin(columns, positions))
        return places, np.searchsorted(positions, columns[places])

    places, stored = among("numbers")
    numbers = rows.numbers[:, stored]
    measures[places] = (numbers.toarray() if sparse.issparse(numbers) else numbers).T
    if len(rows.categories.levels):
        places, stored = among("categories")
        by_level = _measure_hashes(level_hashes(rows.categories))
        measures[places] = by_level[rows.categories.codes[:, stored].T]
    for place, other in zip(*among("others"), strict=True):
        measures[place] = _measure(schema.features[columns[place]], rows.others[other])
    return measures.clip(-_LARGEST, _LARGEST, out=measures)


def kinds_of(schema: Schema, columns: np.ndarray) -> np.ndarray:
    return np.array([schema.features[position].kind for position in columns], dtype=str)


def are_hashed(kinds: np.ndarray) -> np.ndarray:
    """Tell which columns have measures that are only equal or different, and have no order."""
    return np.isin(kinds, ("category", "image"))


def _measure(column: Column, values: pd.Series) -> np.ndarray:
    if column.kind == "date":
        return days_since_1970(values)
    if column.kind == "text":
        return values.str.len().to_numpy(np.float64, na_value=np.nan)
    if column.kind == "vector":
        return np.array([np.nan if cell is None else _projection(cell) for cell in values])
    return _measure_hashes(key_hashes(values.astype("str")))


def _measure_hashes(hashes: np.ndarray) -> np.ndarray:
    return np.where(hashes == 0, np.nan, hashes >> _HASH_BITS_DROPPED)


def _projection(vector: np.ndarray) -> float:
    """Reduce a vector to one number.

    The length would tell nothing, since most embeddings are scaled to a length of 1.
    """
    direction = mixed(np.arange(len(vector), dtype=np.uint64), 0) / 2.0**63 - 1
    return float(vector.clip(-_LARGEST, _LARGEST) @ direction)
