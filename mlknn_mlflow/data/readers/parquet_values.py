"""Parquet values that need decoding: decimals, and the class codes of Hugging Face."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlknn_mlflow.errors import InputError

ClassNames = dict[tuple[str, ...], list[str]]
"""By the name of the column, followed by those of the struct fields within it."""


def find_class_names(
    feature: Any, place: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list]]:
    if isinstance(feature, list):
        for element in feature:
            yield from find_class_names(element, place)
    elif not isinstance(feature, dict):
        return
    elif not isinstance(feature.get("_type"), str):
        for name, inner in feature.items():
            yield from find_class_names(inner, (*place, name))
    elif feature["_type"] != "ClassLabel":
        yield from find_class_names(feature.get("feature"), place)
    elif feature.get("names"):
        yield place, list(map(str, feature["names"]))


def decoded(values: pa.Array, place: tuple[str, ...], class_names: ClassNames) -> pa.Array:
    """With numbers for decimals and names for class codes, at any depth."""
    kind = values.type
    if pa.types.is_decimal(kind):
        return _decimal_numbers(values)
    if pa.types.is_integer(kind) and place in class_names:
        return _named_classes(values, place[0], class_names[place])
    if pa.types.is_struct(kind):
        names = [inner.name for inner in kind]
        fields = [
            decoded(inner, (*place, name), class_names)
            for name, inner in zip(names, values.flatten(), strict=True)
        ]
        return pa.StructArray.from_arrays(fields, names, mask=values.is_null())
    if pa.types.is_map(kind):
        pairs = values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        pairs = decoded(pairs, place, class_names)
        keys, items = pairs.values.flatten()
        return pa.MapArray.from_arrays(pairs.offsets, keys, items, mask=values.is_null())
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        offsets = np.cumulative_sum(values.value_lengths().fill_null(0), include_initial=True)
        elements = decoded(values.flatten(), place, class_names)
        return pa.ListArray.from_arrays(offsets, elements, mask=values.is_null())
    return values


def _decimal_numbers(values: pa.Array) -> pa.Array:
    if values.type.scale > 0:  # a direct cast makes 0.30000000000000004 of 0.3
        return values.cast(pa.string()).cast(pa.float64())
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:  # ids too long for any number keep their digits as text
        return values.cast(pa.string())


def _named_classes(codes: pa.Array, column: str, names: list[str]) -> pa.Array:
    codes = codes.cast(pa.int64())
    unknown = [code for code in codes.unique().drop_null().tolist() if not -1 <= code < len(names)]
    if unknown:
        raise InputError(
            f"Column {column!r} has the class {unknown[0]}, but the file names only the classes "
            f"0 to {len(names) - 1}.\nSave it again with a name for every class."
        )
    return pa.array(names).take(pc.if_else(pc.equal(codes, -1), None, codes))
