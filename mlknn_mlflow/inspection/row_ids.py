"""Find columns that name or count the rows. In a file sorted by class, they leak the labels."""

import re

import numpy as np
import pandas as pd

from mlknn_mlflow.inspection.notation import has_fractions
from mlknn_mlflow.schema.cells import as_text, spread_sample
from mlknn_mlflow.schema.matching import ID_NAME, KEY_NAME, is_named_like_id
from mlknn_mlflow.schema.numbers import looks_numeric

# With fewer rows, a real feature may count upwards, or never repeat, by chance.
_ENOUGH_ROWS = 10
_HEAD_ROWS = 100
_NEARLY_UNIQUE = 0.95  # A few rows may have been exported twice.
# The index of up to ten joined files counts up in nine rows of ten, and starts again in between.
_MOST_JOINED_FILES, _MOSTLY_COUNTING = 10, 0.9
_LEAST_EXPECTED_REPEATS = 10  # Measurements would then hardly ever be all different.
_TIME_NAME = re.compile(r"(?i)(?<![a-z])(year|month|week|day|date|hour|time|age)s?(?![a-z])")


def is_row_id(name: str, values: pd.Series, is_first: bool = False) -> bool:
    """Tell whether a column has the name and the values of an id, or holds the row numbers."""
    numbers = _whole_numbers(values)
    if is_named_like_id(name) and (numbers is not None or _are_codes(values)):
        filled = as_text(values).dropna() if numbers is None else pd.Series(numbers)
        distinct = filled.nunique()
        if ID_NAME.fullmatch(name):
            return distinct > min(2, len(filled) - 1)
        if KEY_NAME.fullmatch(name):
            return distinct > len(filled) / 2
        # The index starts again where several files were joined.
        restarts = (
            numbers is not None
            and distinct > len(filled) / _MOST_JOINED_FILES
            and _counts_up(numbers)
        )
        return distinct == len(filled) > 0 or restarts
    if numbers is None or len(numbers) < _ENOUGH_ROWS or _TIME_NAME.search(name):
        return False
    return bool((np.diff(numbers) == 1).all()) or (is_first and _is_index(numbers))


def looks_like_row_numbers(values: pd.Series) -> bool:
    numbers = _whole_numbers(values)
    if numbers is None or len(numbers) < _ENOUGH_ROWS:
        return False
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all()) or _is_index(numbers)


def is_unique_code(categories: pd.Series) -> bool:
    """Tell whether almost every row has a different category, which makes the column useless."""
    codes, distinct = categories.array.factorize()
    filled = np.count_nonzero(codes >= 0)
    return bool(filled >= _ENOUGH_ROWS and len(distinct) > _NEARLY_UNIQUE * filled)


def _are_codes(values: pd.Series) -> bool:
    if values.dtype.kind != "O":
        return False
    text = as_text(spread_sample(values)).dropna()
    return len(text) > 0 and (text.str.contains("[.,]") & looks_numeric(text)).mean() <= 0.5


def _whole_numbers(values: pd.Series) -> np.ndarray | None:
    """Return the non-missing values if all of them are whole numbers."""
    if values.dtype.kind == "O":
        head = as_text(values.iloc[:_HEAD_ROWS]).dropna()
        if head.empty or not head.str.fullmatch(r"-?\d{1,15}(\.0)?").all():
            return None
        values = pd.to_numeric(as_text(values), errors="coerce")
    if values.dtype.kind in "iu":
        return values.dropna().to_numpy(np.int64)
    if values.dtype.kind != "f":
        return None
    numbers = values.to_numpy(np.float64)
    return None if has_fractions(numbers) else numbers[np.abs(numbers) < 2**63].astype(np.int64)


def _counts_up(numbers: np.ndarray) -> bool:
    return len(numbers) >= _ENOUGH_ROWS and bool((np.diff(numbers) == 1).mean() > _MOSTLY_COUNTING)


def _is_index(numbers: np.ndarray) -> bool:
    """Tell whether numbers are a shuffled or filtered index: dense, and yet without any repeat."""
    expected_repeats = len(numbers) ** 2 / (2 * (int(numbers.max()) - int(numbers.min()) + 1))
    return bool(
        _LEAST_EXPECTED_REPEATS <= expected_repeats <= len(numbers) / 2
        and pd.Index(numbers).is_unique
    )
