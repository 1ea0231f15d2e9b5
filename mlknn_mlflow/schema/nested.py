"""Objects within cells: the key `inner` of the column `outer` is the column `outer.inner`."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pandas as pd

from mlknn_mlflow.schema.matching import name_key

Opens = Callable[[str], Collection[str] | None]
"""An object's name → the columns known to lie within it; None if it stays one cell."""


def leading_to(columns: Collection[str]) -> Opens:
    """Opens just the objects within which these columns lie."""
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
        elif value is None and (inner := opens(name)):  # all that lies within is a gap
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
    stands_for_gaps = bool(inner) and values.isna().all() and not frame.columns.isin(inner).any()
    return stands_for_gaps or any(isinstance(cell, dict) for cell in values)


def _opened(name: str, values: pd.Series, opens: Opens) -> pd.DataFrame:
    cells = values.where(values.notna(), None)
    opened = records_frame([flat_record({name: cell}, opens) for cell in cells], values.index)
    return opened.drop(columns=name) if name in opened and opened[name].isna().all() else opened


def records_frame(records: list[dict[str, Any]], index: pd.Index) -> pd.DataFrame:
    """Columns with gaps stay objects, since long ids would lose their last digits as floats."""
    frame = pd.DataFrame(records, index=index, dtype=object)
    return frame.apply(lambda values: values if values.hasnans else values.infer_objects())
