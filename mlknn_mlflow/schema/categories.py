"""Convert categories, which keep their spelling even if 007 arrives as the number 7."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mlknn_mlflow.schema.blocks import factorize_keys
from mlknn_mlflow.schema.cells import QUOTED, as_arrow, as_text, refuse_cells, spell
from mlknn_mlflow.schema.columns import Column
from mlknn_mlflow.schema.lists import list_items
from mlknn_mlflow.schema.numbers import PLAIN_NUMBER

_WRITTEN_LIST = rf"\[(?:(?:{QUOTED}|-?\d+),?\s*)*\]"
_WHOLE = re.compile(r"[+-]?[0-9]{1,30}")


class Categories(NamedTuple):
    """The category columns of some rows, as codes into one list of levels."""

    codes: np.ndarray
    """Of shape (rows, columns). Each code is a position in `levels`."""
    levels: np.ndarray
    """The sorted levels of the first column, then those of the next. A missing value is ""."""
    owners: np.ndarray
    """The column of each level."""

    @classmethod
    def of(cls, codes: np.ndarray, values: Sequence[str | None]) -> Self:
        """Take codes of shape (columns, rows) into values that all columns share."""
        ranks, distinct = pd.factorize(
            np.array([value or "" for value in values], object), sort=True
        )
        width = max(len(distinct), 1)
        keys = ranks[codes] + width * np.arange(len(codes))[:, None]
        levels, used = factorize_keys(keys.ravel())
        by_row = np.ascontiguousarray(levels.reshape(codes.shape).T, np.int32)
        return cls(by_row, distinct[used % width], used // width)

    @classmethod
    def none(cls, n_rows: int) -> Self:
        return cls(np.empty((n_rows, 0), np.int32), np.empty(0, object), np.empty(0, np.intp))

    def counts(self) -> np.ndarray:
        """Count the rows that have each level."""
        return np.bincount(self.codes.ravel(), minlength=len(self.levels))

    def spans(self) -> list[slice]:
        """Give the part of `levels` that belongs to each column."""
        starts = np.searchsorted(self.owners, np.arange(self.codes.shape[1] + 1))
        return [slice(*pair) for pair in pairwise(starts.tolist())]

    def select(self, columns: np.ndarray) -> Self:
        """Keep the columns at these sorted positions."""
        is_kept = np.isin(self.owners, columns)
        new_codes = (np.cumsum(is_kept) - 1).astype(np.int32)
        owners = np.searchsorted(columns, self.owners[is_kept])
        return type(self)(new_codes[self.codes[:, columns]], self.levels[is_kept], owners)

    def as_pandas(self) -> list[pd.Categorical]:
        columns = []
        for codes, span in zip(self.codes.T, self.spans(), strict=True):
            levels = tuple(filter(None, self.levels[span]))
            first = span.stop - len(levels)  # The missing value sorts first, and so becomes −1.
            columns.append(
                pd.Categorical.from_codes(
                    codes - first, dtype=category_type(levels), validate=False
                )
            )
        return columns


@lru_cache(maxsize=64)
def category_type(levels: tuple[str, ...]) -> pd.CategoricalDtype:
    """Return the dtype for these levels. It is slow to make, and wide tables repeat a few."""
    return pd.CategoricalDtype(pd.Index(levels, dtype="str"))


def as_words(values: pd.Series) -> pd.Series:
    """Convert to text, so that a list written as ['a', 'b'] equals the same list as an object."""
    text = as_text(values)
    # The pattern is used only if needed, because it takes long to compile.
    if not pc.any(pc.starts_with(as_arrow(text.array), "[")).as_py():
        return text
    is_list = text.str.fullmatch(_WRITTEN_LIST).to_numpy()
    if not is_list.any():
        return text
    items = [", ".join(list_items(cell) or ()) for cell in text[is_list]]
    text[is_list] = items
    return as_text(text)


def as_categories(values: pd.Series) -> pd.Series:
    words = as_words(values)
    if not pc.any(pc.ends_with(as_arrow(words.array), ".0")).as_py():
        return words
    # pandas saves the code 3 as 3.0 if its column has a missing value.
    return words.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def once_typed(category: str) -> str:
    """Return a category as it looks once pandas has read it as a number or a boolean."""
    if _WHOLE.fullmatch(category):
        return str(int(category))
    if re.fullmatch(PLAIN_NUMBER, category):
        return spell(float(category))
    return category.title() if category.lower() in ("true", "false") else category


def fragile_codes(categories: Iterable[str]) -> tuple[str, ...]:
    """Return the categories that change when they are read as numbers, as 007 does.

    The categories that they could then be confused with, such as 7, are included.
    """
    typed = {category: once_typed(category) for category in categories}
    changed = {value for category, value in typed.items() if value != category}
    return tuple(sorted(category for category, value in typed.items() if value in changed))


@lru_cache(maxsize=1024)
def _spellings(codes: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
    """Map each number to the category it stands for, and list the numbers that are ambiguous."""
    counts = Counter(map(once_typed, codes))
    restored = {once_typed(code): code for code in codes if counts[once_typed(code)] == 1}
    return restored, [value for value, count in counts.items() if count > 1]


def to_categories(column: Column, values: pd.Series) -> pd.Series:
    categories = as_categories(values)
    if not column.codes:
        return categories
    restored, ambiguous = _spellings(column.codes)
    typed = np.array([not isinstance(cell, str) for cell in values.tolist()], dtype=bool)
    refuse_cells(
        column.name,
        values,
        typed & categories.isin(ambiguous).to_numpy(),
        "came as a number, and stands for more than one code of the training data.\n"
        'Give codes as text, such as "007".',
    )
    # A spreadsheet saves 007 as the text 7, but the text 1.1 may be a different code from 1.10.
    shortened = typed | categories.str.fullmatch("[0-9]+").to_numpy()
    spelled = categories.map(restored.get, na_action="ignore").astype("str")
    return categories.mask(shortened & spelled.notna().to_numpy(), spelled.to_numpy())
