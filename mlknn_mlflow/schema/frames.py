"""Tables of other libraries as DataFrames, with nested objects flattened into columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.matching import name_key

Opens = Callable[[str], Collection[str] | None]
"""Given an object's name, return the known columns inside it, or None to keep it as one cell."""


def as_frame(X: Any) -> pd.DataFrame | None:
    """Convert a table or a list of texts to a DataFrame. Return None for a possible matrix."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, str):
        raise InputError("Give a list of texts, even for one: [text].")
    if isinstance(X, dict) and all(map(pd.api.types.is_list_like, X.values())):
        return pd.DataFrame(X)
    if isinstance(X, pd.Series):
        return None if X.dtype.kind in "biuf" else X.to_frame(0 if X.name is None else X.name)
    # These are Arrow and Polars tables.
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        cells = pa.chunked_array(X)
        cells = cells.cast(_without_views(cells.type))
        if not pa.types.is_struct(cells.type):
            return cells.to_pandas().to_frame(0)
        # A missing value would turn the column into floats, and long ids would lose digits.
        return pa.Table.from_struct_array(cells).to_pandas(integer_object_nulls=True)
    if isinstance(X, list | tuple | np.ndarray) and _holds_words(X):
        return pd.DataFrame(list(X)).infer_objects()
    return None


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Replace string views in a type with plain strings.

    Polars holds text as string views, which pandas cannot take inside a list.
    """
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int64(), _without_views(kind.value_type))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.large_list(_without_views(kind.value_type))
    return kind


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
    """Put the labels in the order of the features' rows, if both have a matching index."""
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


def leading_to(columns: Collection[str]) -> Opens:
    """Return a function that expands only the objects that contain these columns."""
    within = defaultdict(list)
    for name in columns:
        for dot in re.finditer(r"\.", name):
            within[name_key(name[: dot.start()])].append(name)
    return lambda name: within.get(name_key(name)) if within else None


def all_but(whole: Collection[str]) -> Opens:
    keys = set(map(name_key, whole))
    return lambda name: None if name_key(name) in keys else ()


def flat_record(record: Mapping[str, Any], opens: Opens, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and opens(name) is not None:
            flat.update(flat_record(value, opens, f"{name}."))
        # If an object is null, all the columns inside it are missing.
        elif value is None and (inner := opens(name)):
            flat = dict.fromkeys(inner) | flat | {name: None}
        else:
            flat[name] = value
    return flat


def flat_frame(frame: pd.DataFrame, opens: Opens) -> pd.DataFrame:
    nested = [
        position
        for position, (name, dtype) in enumerate(frame.dtypes.items())
        if dtype == "object" and _holds_objects(frame.iloc[:, position], opens(str(name)), frame)
    ]
    if not nested:
        return frame
    parts = [
        _opened(str(name), values, opens) if position in nested else values
        for position, (name, values) in enumerate(frame.items())
    ]
    return pd.concat(parts, axis=1)


def _holds_objects(values: pd.Series, inner: Collection[str] | None, frame: pd.DataFrame) -> bool:
    if inner is None:
        return False
    is_null_object = bool(inner) and values.isna().all() and not frame.columns.isin(inner).any()
    return is_null_object or any(isinstance(cell, dict) for cell in values)


def _opened(name: str, values: pd.Series, opens: Opens) -> pd.DataFrame:
    cells = values.where(values.notna(), None)
    opened = records_frame([flat_record({name: cell}, opens) for cell in cells], values.index)
    return opened.drop(columns=name) if name in opened and opened[name].isna().all() else opened


def records_frame(records: list[dict[str, Any]], index: pd.Index) -> pd.DataFrame:
    """Build a DataFrame. Columns with missing values stay objects, so that long ids keep digits."""
    frame = pd.DataFrame(records, index=index, dtype=object)
    return frame.apply(lambda values: values if values.hasnans else values.infer_objects())
