"""Categories, which keep their spelling even where 007 has travelled as the number 7."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mlknn_mlflow.schema.cells import QUOTED, as_arrow, as_text, once_per_level, refuse_cells, spell
from mlknn_mlflow.schema.columns import Column
from mlknn_mlflow.schema.numbers import PLAIN_NUMBER
from mlknn_mlflow.schema.tag_lists import list_items

_WRITTEN_LIST = rf"\[(?:(?:{QUOTED}|-?\d+),?\s*)*\]"
_WHOLE = re.compile(r"[+-]?[0-9]{1,30}")


def as_words(values: pd.Series) -> pd.Series:
    """Text, in which the list that a CSV file holds as ['a', 'b'] reads like the typed one."""
    text = as_text(values)
    # A pattern takes long to compile.
    if not pc.any(pc.starts_with(as_arrow(text.array), "[")).as_py():
        return text
    is_list = text.str.fullmatch(_WRITTEN_LIST).to_numpy()
    if not is_list.any():
        return text
    items = [", ".join(list_items(cell) or ()) for cell in text[is_list]]
    text[is_list] = items
    return as_text(text)


@once_per_level
def as_categories(values: pd.Series) -> pd.Series:
    words = as_words(values)
    if not pc.any(pc.ends_with(as_arrow(words.array), ".0")).as_py():
        return words
    # One gap is enough for pandas to save the code 3 as 3.0.
    return words.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def _once_typed(category: str) -> str:
    """What is left of a category that pandas or a spreadsheet took for a number or a boolean."""
    if _WHOLE.fullmatch(category):
        return str(int(category))
    if re.fullmatch(PLAIN_NUMBER, category):
        return spell(float(category))
    return category.title() if category.lower() in ("true", "false") else category


def fragile_codes(categories: Iterable[str]) -> tuple[str, ...]:
    """Those that change when typed, and those that they could then be taken for."""
    typed = {category: _once_typed(category) for category in categories}
    changed = {value for category, value in typed.items() if value != category}
    return tuple(sorted(category for category, value in typed.items() if value in changed))


@lru_cache(maxsize=1024)
def _spellings(codes: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
    """The code that each typed value stands for, and the values that stand for several."""
    counts = Counter(map(_once_typed, codes))
    restored = {_once_typed(code): code for code in codes if counts[_once_typed(code)] == 1}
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
    # A spreadsheet saves 007 as the text 7, but the text 1.1 may well be another code than 1.10.
    shortened = typed | categories.str.fullmatch("[0-9]+").to_numpy()
    spelled = categories.map(restored.get, na_action="ignore").astype("str")
    return categories.mask(shortened & spelled.notna().to_numpy(), spelled.to_numpy())
