"""Embeddings: a list of numbers in each cell, typed or written as text."""

from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.schema.cells import GAPS_AMONG_VALUES, refuse_cells
from mlknn_mlflow.schema.columns import Column

_PUNCTUATION = str.maketrans("[](){},;|", " " * 9)


def parse_vector(cell: Any) -> np.ndarray | None:
    """None for a gap; a vector with NaN in it for anything but a list of numbers."""
    if isinstance(cell, str):
        if cell.strip().lower() in GAPS_AMONG_VALUES:
            return None
        cell = cell.translate(_PUNCTUATION).split()
    elif pd.isna(cell) is True:
        return None
    try:
        vector = np.asarray(cell, dtype=np.float64).ravel()
    except TypeError, ValueError, OverflowError:
        return np.array([np.nan])
    return vector if vector.size else None


def looks_like_vector(cell: Any) -> bool:
    vector = parse_vector(cell)
    if vector is None or np.isnan(vector).all():
        return False
    if isinstance(cell, str):  # without brackets, 1,234.5 is a number and "555 0100" a code
        return (cell.lstrip()[0] in "[({" and len(vector) > 1) or cell.count(".") > 2 < len(vector)
    return np.ndim(cell) > 0


def to_vectors(column: Column, values: pd.Series) -> pd.Series:
    vectors = np.fromiter(map(parse_vector, values), dtype=object, count=len(values))
    refuse_cells(
        column.name,
        values,
        [vector is not None and not np.isfinite(vector).all() for vector in vectors],
        "is not a list of finite numbers.\nWrite it in full, as [0.1, 0.2], or leave it empty.",
    )
    size = column.size or next((len(vector) for vector in vectors if vector is not None), 0)
    refuse_cells(
        column.name,
        values,
        [vector is not None and len(vector) != size for vector in vectors],
        f"does not hold {size} numbers like the other vectors.\nGive them all one length.",
    )
    return pd.Series(vectors, index=values.index, dtype=object)
