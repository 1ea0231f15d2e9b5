"""Cells as text, gaps, and the error that points at one cell."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from mlknn_mlflow.errors import CellError

SEQUENCES = (list, tuple, set, np.ndarray)
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
GAPS = ("", "?", "nan", "null", "n/a", "#n/a", "<na>")
_SHEET_ERRORS = ("#div/0!", "#value!", "#num!", "#ref!", "#name?")
# Among words these can be meant: NA is North America, and None an answer.
GAPS_AMONG_VALUES = (*GAPS, "na", "none", "nat", "-", "--", "–", "—", ".", "\\n", *_SHEET_ERRORS)
_LONGEST_GAP = max(map(len, GAPS_AMONG_VALUES))
# A reader names its index so, when it holds the numbers that users see in their file.
PLACES = ("row", "line")
_FEW_LEVELS = 100
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)

Options = ParamSpec("Options")


def spell(cell: Any) -> str:
    """The text of a typed cell, the same for 3, 3.0 and "3"."""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, SEQUENCES):
        return ", ".join(map(spell, cell))
    text = str(cell)
    # Half an emoji, which JSON can hold, is no character that Arrow or a file can.
    return text if text.isascii() else text.encode(errors="replace").decode()


@lru_cache(maxsize=256)
def _category_type(levels: tuple[str, ...]) -> pd.CategoricalDtype:
    """A wide file has the same levels in a thousand columns, and the type is slow to make."""
    return pd.CategoricalDtype(pd.Index(levels, dtype="str"))


def few_levels(values: pd.Series) -> tuple[str, ...] | None:
    """The levels of a categorical column, if they are a few words."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return None
    levels = values.dtype.categories.array
    are_few_words = len(levels) <= _FEW_LEVELS and isinstance(levels.dtype, pd.StringDtype)
    return tuple(as_arrow(levels).to_pylist()) if are_few_words else None


def as_arrow(text: ExtensionArray | Sequence[str | None]) -> pa.Array:
    """For work that is repeated on many columns: Arrow's calls cost less than those of pandas."""
    return pa.array(text, pa.large_string(), from_pandas=True)


def from_arrow(text: pa.Array | pa.ChunkedArray) -> ExtensionArray:
    return pd.arrays.ArrowStringArray(text, dtype=_TEXT)


def take_cells(cells: ExtensionArray, positions: np.ndarray) -> ExtensionArray:
    is_text = cells.dtype == _TEXT
    return from_arrow(as_arrow(cells).take(positions)) if is_text else cells.take(positions)


def level_codes(text: pa.Array, levels: Sequence[str]) -> np.ndarray:
    """Each cell's place among the levels, or −1."""
    return pc.index_in(text, as_arrow(levels)).fill_null(-1).to_numpy()


def as_categorical(text: ExtensionArray | Sequence[str | None]) -> pd.Categorical:
    cells = as_arrow(text)
    levels = tuple(sorted(cells.unique().drop_null().to_pylist()))
    make_type = _category_type if len(levels) <= _FEW_LEVELS else _category_type.__wrapped__
    return pd.Categorical.from_codes(level_codes(cells, levels), dtype=make_type(levels))


def once_per_level(
    convert: Callable[Concatenate[pd.Series, Options], pd.Series],
) -> Callable[Concatenate[pd.Series, Options], pd.Series]:
    """Let a function of single cells convert just the levels of a categorical column of words.

    They are remembered, since a wide table has the same few in a thousand columns.
    """

    @lru_cache(maxsize=256)
    def of_levels(levels: tuple[str, ...], *args: Any, **kwargs: Any) -> Any:
        return convert(pd.Series([*levels, np.nan], dtype=object), *args, **kwargs).array

    @wraps(convert)
    def of_cells(values: pd.Series, /, *args: Any, **kwargs: Any) -> pd.Series:
        if (words := few_levels(values)) is None:
            return convert(values, *args, **kwargs)
        codes = cast(pd.Categorical, values.array).codes
        places = np.where(codes < 0, len(words), codes)
        converted = take_cells(of_levels(words, *args, **kwargs), places)
        return pd.Series(converted, values.index, name=values.name, copy=False)

    return of_cells


@once_per_level
def as_text(values: pd.Series, gaps: tuple[str, ...] = GAPS) -> pd.Series:
    """Stripped text, with NaN for the gaps."""
    if isinstance(values.dtype, pd.StringDtype):
        text = as_arrow(values.array)
    else:
        cells = np.asarray(values.array.astype(object, copy=False))
        pairs = zip(cells, pd.isna(cells), strict=True)
        text = as_arrow([None if is_gap else spell(cell) for cell, is_gap in pairs])
    text = pc.utf8_trim_whitespace(text)
    beginnings = pc.utf8_lower(pc.utf8_slice_codeunits(text, 0, _LONGEST_GAP + 1))
    is_gap = pc.is_in(beginnings, as_arrow(gaps))
    text = pc.if_else(is_gap, None, text) if pc.any(is_gap).as_py() else text
    return pd.Series(from_arrow(text), values.index, name=values.name, copy=False)


def spread_sample(values: pd.Series, size: int = 1000) -> pd.Series:
    """Cells from all over the column, since files are often sorted."""
    if len(values) <= size:
        return values
    return values.iloc[np.sort(np.random.default_rng(0).choice(len(values), size, replace=False))]


def place(index: pd.Index, position: int) -> str:
    if index.name in PLACES:
        return f"{index.name} {index[position]}"
    return f"row {position + 1}"


def refuse_cells(name: str, values: pd.Series, bad: Any, problem: str) -> None:
    """Raise for the first cell that the mask `bad` marks, if there is one."""
    positions = np.asarray(bad).nonzero()[0]
    if len(positions) == 0:
        return
    cell = values.iloc[positions[0]]
    text = "" if pd.isna(cell) is True else spell(cell)
    shown = repr(text if len(text) <= 40 else text[:40] + "…") if text else "an empty cell"
    others = f" (and {len(positions) - 1:,} more)" if len(positions) > 1 else ""
    where = place(values.index, positions[0])
    error = CellError(f"Column {name!r}, {where}{others}: {shown} {problem}")
    error.column = name
    raise error
