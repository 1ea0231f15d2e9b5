"""Cells as text, gaps, and the error that points at one cell."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlknn_mlflow.errors import InputError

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
def category_type(levels: tuple[str, ...]) -> pd.CategoricalDtype:
    """A wide file has the same levels in a thousand columns, and the type is slow to make."""
    return pd.CategoricalDtype(pd.Index(levels, dtype="str"))


def few_levels(values: pd.Series) -> tuple[str, ...] | None:
    """The levels of a categorical column, if they are a few words."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return None
    levels = values.dtype.categories
    are_few_words = len(levels) <= _FEW_LEVELS and isinstance(levels.dtype, pd.StringDtype)
    return tuple(levels.tolist()) if are_few_words else None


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
        converted = of_levels(words, *args, **kwargs).take(np.where(codes < 0, len(words), codes))
        return pd.Series(converted, values.index, name=values.name, copy=False)

    return of_cells


@once_per_level
def as_text(values: pd.Series, gaps: tuple[str, ...] = GAPS) -> pd.Series:
    """Stripped text, with NaN for the gaps."""
    if not isinstance(values.dtype, pd.StringDtype):
        values = values.astype(object).map(spell, na_action="ignore")
    text = values.astype("str").str.strip()
    beginnings = pc.utf8_lower(pc.utf8_slice_codeunits(pa.array(text), 0, _LONGEST_GAP + 1))
    is_gap = np.asarray(pc.is_in(beginnings, pa.array(gaps, beginnings.type)))
    return text.mask(is_gap) if is_gap.any() else text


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
    raise InputError(f"Column {name!r}, {where}{others}: {shown} {problem}")
