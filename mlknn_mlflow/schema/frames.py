"""The tables of other libraries as DataFrames, and how two DataFrames' rows pair up."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mlknn_mlflow.errors import InputError


def as_frame(X: Any) -> pd.DataFrame | None:
    """A table with columns, or one column of texts; None for what may be a matrix of numbers."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, str):
        raise InputError("Give a list of texts, even for one: [text].")
    if isinstance(X, dict) and all(map(pd.api.types.is_list_like, X.values())):
        return pd.DataFrame(X)
    if isinstance(X, pd.Series):
        return None if X.dtype.kind in "biuf" else X.to_frame(0 if X.name is None else X.name)
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):  # Arrow, Polars
        cells = pa.chunked_array(X)
        if not pa.types.is_struct(cells.type):
            return cells.to_pandas().to_frame(0)
        # As floats, long ids beside a gap would lose their last digits.
        return pa.Table.from_struct_array(cells).to_pandas(integer_object_nulls=True)
    if isinstance(X, list | tuple | np.ndarray) and _holds_words(X):
        return pd.DataFrame(list(X)).infer_objects()
    return None


def _holds_words(rows: Any) -> bool:
    if not isinstance(rows, np.ndarray):
        cells = chain.from_iterable(row if isinstance(row, list | tuple) else [row] for row in rows)
    elif rows.dtype.kind in "OUT" and rows.ndim in (1, 2):
        cells = chain(rows.ravel())
    else:
        return False
    kinds = set(map(type, cells))
    return any(issubclass(kind, str) for kind in kinds) or kinds in ({dict}, {type(None)})


def in_order_of(X: Any, y: Any) -> Any:
    """The labels in the order of the features' rows, where both have an index that tells."""
    if not all(isinstance(part, pd.DataFrame | pd.Series) for part in (X, y)):
        return y
    if len(X) != len(y) or X.index.equals(y.index):
        return y
    same_rows = X.index.is_unique and y.index.is_unique and X.index.isin(y.index).all()
    only_counts = _only_counts(X.index) or _only_counts(y.index)
    if same_rows and not only_counts:
        return y.loc[X.index]
    if only_counts and not same_rows:
        return y
    raise InputError(
        "The features and the labels have different indexes, which do not say how their rows pair "
        "up.\nTo pair them by index, pass labels.loc[features.index]; by position, call "
        "reset_index(drop=True) on both."
    )


def _only_counts(index: pd.Index) -> bool:
    return index.name is None and index.equals(pd.RangeIndex(len(index)))
