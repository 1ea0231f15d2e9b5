"""Objects within cells: the key `inner` of the column `outer` is the column `outer.inner`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import pandas as pd

from mlknn_mlflow.schema.matching import name_key

Opens = Callable[[str], bool]
"""Whether the object of this name is opened into columns, or stays one cell."""


def leading_to(columns: Collection[str]) -> Opens:
    """Opens just the objects within which these columns lie."""
    paths = {name_key(name[:at]) for name in columns for at, sign in enumerate(name) if sign == "."}
    return lambda name: bool(paths) and name_key(name) in paths


def flat_record(record: Mapping[str, Any], opens: Opens, prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and opens(name):
            flat.update(flat_record(value, opens, f"{name}."))
        else:
            flat[name] = value
    return flat


def flat_frame(frame: pd.DataFrame, opens: Opens) -> pd.DataFrame:
    nested = [
        position
        for position, (name, dtype) in enumerate(frame.dtypes.items())
        if dtype == "object" and opens(str(name))
        if any(isinstance(cell, dict) for cell in frame.iloc[:, position])
    ]
    if not nested:
        return frame
    parts = [
        _opened(str(name), values, opens) if position in nested else values
        for position, (name, values) in enumerate(frame.items())
    ]
    return pd.concat(parts, axis=1)


def _opened(name: str, values: pd.Series, opens: Opens) -> pd.DataFrame:
    records = [{} if pd.isna(cell) is True else flat_record({name: cell}, opens) for cell in values]
    return records_frame(records, values.index)


def records_frame(records: list[dict[str, Any]], index: pd.Index) -> pd.DataFrame:
    """Columns with gaps stay objects, since long ids would lose their last digits as floats."""
    frame = pd.DataFrame(records, index=index, dtype=object)
    return frame.apply(lambda values: values if values.hasnans else values.infer_objects())
