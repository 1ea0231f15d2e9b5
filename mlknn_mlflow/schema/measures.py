"""One number for each cell, so that columns of every kind are summarised in the same way.

A number or a boolean stands for itself, a date for its day, a text for its length, a vector for its
projection on a fixed direction, and a category or a picture for its hash. A missing value is NaN.
Models store statistics of these numbers, so their meaning must never change.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.schema.columns import Column, Schema
from mlknn_mlflow.schema.identity import key_hashes, mixed
from mlknn_mlflow.schema.rows import Rows

_LARGEST = 1e100  # Sums and differences of such numbers cannot overflow.
_HASH_BITS_DROPPED = np.uint64(24)  # What remains of a hash is exact as a float.


def measures_of(rows: Rows, schema: Schema, columns: np.ndarray) -> np.ndarray:
    """Measure the feature columns at these positions. The result has shape (columns, rows)."""
    is_numeric = np.array([column.is_numeric for column in schema.features])
    places = np.where(is_numeric, is_numeric.cumsum(), (~is_numeric).cumsum())[columns] - 1
    is_numeric = is_numeric[columns]

    measures = np.empty((len(columns), rows.numbers.shape[0]))
    numbers = rows.numbers[:, places[is_numeric]]
    measures[is_numeric] = (numbers.toarray() if sparse.issparse(numbers) else numbers).T
    for at in np.flatnonzero(~is_numeric):
        measures[at] = _measure(schema.features[columns[at]], rows.others[places[at]])
    return measures.clip(-_LARGEST, _LARGEST, out=measures)


def kinds_of(schema: Schema, columns: np.ndarray) -> np.ndarray:
    return np.array([schema.features[position].kind for position in columns], dtype=str)


def are_hashed(kinds: np.ndarray) -> np.ndarray:
    """Tell which columns have measures that are only equal or different, and have no order."""
    return np.isin(kinds, ("category", "image"))


def _measure(column: Column, values: pd.Series) -> np.ndarray:
    if column.kind == "date":
        elapsed = values.to_numpy("datetime64[us]") - np.datetime64(0, "us")
        return elapsed / np.timedelta64(1, "D")
    if column.kind == "text":
        return values.str.len().to_numpy(np.float64, na_value=np.nan)
    if column.kind == "vector":
        return np.array([np.nan if cell is None else _projection(cell) for cell in values])
    hashes = key_hashes(values.astype("str"))
    return np.where(hashes == 0, np.nan, hashes >> _HASH_BITS_DROPPED)


def _projection(vector: np.ndarray) -> float:
    """The length would tell nothing, since most embeddings are scaled to a length of 1."""
    direction = mixed(np.arange(len(vector), dtype=np.uint64), 0) / 2.0**63 - 1
    return float(vector.clip(-_LARGEST, _LARGEST) @ direction)
