"""Decide which kind of feature a training column holds, and how its cells are written."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mlknn_mlflow.inspection.notation import date_format, number_notations, numeric_date_format
from mlknn_mlflow.inspection.profile import Profile, profiles_of
from mlknn_mlflow.schema.blocks import Block, map_blocks
from mlknn_mlflow.schema.categories import as_categories, fragile_codes, once_typed
from mlknn_mlflow.schema.cells import MISSING_MARKS_AMONG_VALUES, as_text, spread_sample
from mlknn_mlflow.schema.columns import Column, Kind
from mlknn_mlflow.schema.dates import looks_like_date
from mlknn_mlflow.schema.lists import parse_vector
from mlknn_mlflow.schema.numbers import CODE, DURATION, TRUTH_WORDS, looks_numeric
from mlknn_mlflow.schema.pictures import (
    PICTURE_NAME,
    is_embedded,
    is_file,
    is_missing_picture,
    is_path,
    picture_path,
)
from mlknn_mlflow.schema.table import Table

# Cells that do not fit a kind are typing mistakes if they are this rare, or if the others vary a
# lot. Otherwise they are categories, as "4+" is among 1, 2 and 3.
_MOST_MISTAKES, _MANY_VALUES = 0.02, 10
# A cell of four words is prose. Shorter cells are prose if there are many different ones.
_PROSE_WORDS, _PHRASE_WORDS = 4, 1.5
_FEWEST_PHRASES, _ENOUGH_PHRASES = 20, 100
_VECTOR_SAMPLE, _PICTURE_SAMPLE, _PATH_SAMPLE = 50, 20, 100
_MAY_BE_VECTOR = r"^[\[({]|\..*\..*\."
_KIND_OF_DTYPE: dict[str, Kind] = {"b": "boolean", "M": "date", **dict.fromkeys("iufm", "number")}
# Chinese, Japanese and Thai have no spaces, so two of their characters count as a word.
_WORD_BREAK = "[\\s|;,]+|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}"


def infer_columns(
    table: Table, names: Sequence[str], kinds: Mapping[str, Kind], decimal: str | None = None
) -> list[Column]:
    """Decide the kind of each of these columns, unless it is given, and learn its notation.

    `decimal` is the decimal mark of the rest of the file, for cells such as 1,234.
    """
    found: dict[str, Column] = {}
    written, kinds = [], dict(kinds)
    for name in names:
        cells, kind = table.cells(name), kinds.get(name)
        if kind in (None, "date") and (form := numeric_date_format(table, name, bool(kind))):
            found[name] = Column(name, "date", date_format=form)
        elif isinstance(cells, pa.ChunkedArray):
            written.append(name)
        elif cells.dtype.kind in _KIND_OF_DTYPE and kind in (
            None,
            _KIND_OF_DTYPE[cells.dtype.kind],
        ):
            found[name] = _typed_column(name, cells.dtype.kind, decimal)
        else:
            kind = kind or _kind_of_objects(table, name)
            if kind in ("image", "vector"):
                found[name] = _column_of_objects(table.column(name), kind)
            else:
                written.append(name)
                kinds |= {name: kind} if kind else {}

    def infer_block(block: Block) -> list[Column]:
        return _infer_block(block, table, [written[at] for at in block.positions], kinds, decimal)

    for columns in map_blocks(infer_block, list(map(table.cells, written))):
        found |= {column.name: column for column in columns}
    return [found[name] for name in names]


def infer_column(name: str, values: pd.Series) -> Column:
    return infer_columns(Table.of(values.to_frame(name)), [name], {})[0]


def _typed_column(name: str, dtype_kind: str, decimal: str | None) -> Column:
    if _KIND_OF_DTYPE[dtype_kind] == "number":
        return Column(name, decimal=decimal, duration=dtype_kind == "m")
    return Column(name, _KIND_OF_DTYPE[dtype_kind])


def _kind_of_objects(table: Table, name: str) -> Kind | None:
    """Recognise the kinds that cannot be told from a count of texts."""
    if isinstance(table.cells(name), pd.Categorical):
        return "category"
    if holds_pictures(table.column(name), table.folder):
        return "image"
    return "vector" if _vector_size(table.column(name)) else None


def _column_of_objects(values: pd.Series, kind: Kind) -> Column:
    size = (_vector_size(values) or _first_length(values)) if kind == "vector" else None
    return Column(str(values.name), kind, size=size)


def _infer_block(
    block: Block, table: Table, names: list[str], given: Mapping[str, Kind], decimal: str | None
) -> list[Column]:
    whole, sample = profiles_of(block)
    kinds = np.array([given.get(name, "") for name in names], dtype=object)
    is_open = kinds == ""
    kinds[is_open] = _plain_kinds(whole.only(is_open), sample.only(is_open))[is_open]
    formats = {}
    may_be_date = _prevails(sample, looks_like_date(sample.texts)) & np.isin(
        kinds, ("category", "text")
    )
    for at in np.flatnonzero((is_open & may_be_date) | (kinds == "date")).tolist():
        text = as_text(table.column(names[at]), MISSING_MARKS_AMONG_VALUES)
        formats[at] = date_format(names[at], text)
        kinds[at] = "date" if formats[at] else kinds[at]
    may_be_objects = sample.texts.str.contains(_MAY_BE_VECTOR) | may_be_pictures(sample.texts)
    for at in np.flatnonzero(is_open & (sample.cells(may_be_objects) > 0) & block.is_text).tolist():
        kinds[at] = _kind_of_objects(table, names[at]) or kinds[at]

    notations = number_notations(whole.only(kinds == "number"), decimal)
    codes = _codes(whole.only(kinds == "category"))
    columns = []
    for at, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        if kind == "number":
            columns.append(Column(name, **notations[at]))
        elif kind in ("image", "vector"):
            columns.append(_column_of_objects(table.column(name), kind))
        elif at in codes and (block.is_text or _holds_only_text(table.column(name))):
            columns.append(Column(name, kind, codes=codes[at]))
        else:
            columns.append(Column(name, kind, date_format=formats.get(at)))
    return columns


def _plain_kinds(whole: Profile, sample: Profile) -> np.ndarray:
    """Tell booleans, numbers, text and categories apart.

    The sample says which columns may be booleans or numbers. All their cells must then agree,
    since a single 007 or A1, however late in the file, shows that they are codes.
    """
    is_boolean = np.ones(whole.n_columns, dtype=bool)
    for profile in (sample, whole):
        profile = profile.only(is_boolean)
        is_boolean &= profile.cells(~profile.texts.str.lower().isin(TRUTH_WORDS)) == 0
    is_number = _prevails(sample, _looks_like_number(sample.texts))
    numbers = whole.only(is_number)
    is_number &= _prevails(numbers, _looks_like_number(numbers.texts))
    is_number &= numbers.cells(numbers.texts.str.fullmatch(CODE)) == 0
    rules = [whole.cells() == 0, is_boolean, is_number, _is_prose(sample)]
    return np.select(rules, ["number", "boolean", "number", "text"], "category")


def _looks_like_number(texts: pd.Series) -> pd.Series:
    return looks_numeric(texts) | texts.str.fullmatch(DURATION)


def _prevails(profile: Profile, fits: pd.Series) -> np.ndarray:
    """Tell for each column whether the cells that do not fit are only typing mistakes."""
    n_cells, n_others = profile.cells(), profile.cells(~fits)
    are_rare = n_others <= np.maximum(1, _MOST_MISTAKES * n_cells)
    return (n_others < n_cells / 2) & (are_rare | (profile.distinct(fits) > _MANY_VALUES))


def _is_prose(profile: Profile) -> np.ndarray:
    n_cells = np.maximum(profile.cells(), 1)
    words = 1 + profile.cells(profile.texts.str.count(_WORD_BREAK)) / n_cells
    is_varied = profile.distinct() > np.clip(n_cells / 2, _FEWEST_PHRASES, _ENOUGH_PHRASES)
    return (words >= _PROSE_WORDS) | ((words >= _PHRASE_WORDS) & is_varied)


def _codes(profile: Profile) -> dict[int, tuple[str, ...]]:
    """Give `Column.codes` for the columns that have any."""
    profile = profile._replace(texts=as_categories(profile.texts).fillna(""))
    changes = [once_typed(level) != level for level in profile.texts.tolist()]
    columns = np.flatnonzero(profile.cells(changes)).tolist()
    return {at: fragile_codes(profile.texts_of(at).tolist()) for at in columns}


def _holds_only_text(values: pd.Series) -> bool:
    return pd.api.types.infer_dtype(values.dropna().astype(object)) == "string"


def _vector_size(values: pd.Series) -> int | None:
    sample = spread_sample(values.dropna(), _VECTOR_SAMPLE)
    filled = [cell for cell in sample if parse_vector(cell) is not None]
    parsed = [parse_vector(cell) for cell in filled if looks_like_vector(cell)]
    sizes = [len(vector) for vector in parsed if vector is not None]
    # Many different lengths mean lists, such as lists of ids. One odd length is a mistake.
    are_lists = len(set(sizes)) > 2
    return mode(sizes) if len(sizes) > len(filled) / 2 and not are_lists else None


def _first_length(values: pd.Series) -> int:
    parsed = map(parse_vector, values)
    return next((len(vector) for vector in parsed if vector is not None), 1)


def looks_like_vector(cell: Any) -> bool:
    vector = parse_vector(cell)
    if vector is None or np.isnan(vector).all():
        return False
    if isinstance(cell, str):  # Without brackets, 1,234.5 is a number and "555 0100" is a code.
        return (cell.lstrip()[0] in "[({" and len(vector) > 1) or cell.count(".") > 2 < len(vector)
    return np.ndim(cell) > 0


def may_be_pictures(texts: pd.Series) -> pd.Series:
    """Mark the texts that end like the name of a picture, or start like one in base64."""
    return texts.str.contains(r"(?i:\.(?:jpe?g|png|webp))$|^(?:data:|/9j/|iVBOR|UklGR)")


def names_pictures(values: pd.Series) -> bool:
    """Tell whether the cells look like paths of pictures, whether or not the files exist."""
    return _are_mostly(values, lambda cell: is_path(cell) and bool(PICTURE_NAME.search(str(cell))))


def holds_pictures(values: pd.Series, folder: Path = Path()) -> bool:
    """Tell whether the cells are pictures. File names without any existing file are only ids."""
    if names_pictures(values):
        names = spread_sample(values.dropna(), _PATH_SAMPLE)
        return any(is_file(picture_path(name, folder)) for name in names if is_path(name))
    return _are_mostly(values, is_embedded)


def _are_mostly(values: pd.Series, test: Callable[[Any], bool]) -> bool:
    if values.dtype.kind != "O":
        return False
    cells = [
        cell
        for cell in spread_sample(values.dropna(), _PICTURE_SAMPLE).tolist()
        if not is_missing_picture(cell)
    ]
    return sum(map(test, cells)) > len(cells) / 2
