"""Columns that name or count the rows. In a file sorted by class, they give the labels away."""

import numpy as np
import pandas as pd

from mlknn_mlflow.data.notation import has_fractions
from mlknn_mlflow.schema.cells import as_text, spread_sample
from mlknn_mlflow.schema.identity import COUNTER_NAME, ID_NAME, KEY_NAME
from mlknn_mlflow.schema.numbers import is_numeric, looks_numeric

# With fewer rows, a real feature may count up or never repeat by chance.
_ENOUGH_ROWS = 10


def is_row_id(name: str, values: pd.Series, is_first: bool = False) -> bool:
    """Named like an id and behaving like one; or the rows' own numbers, under any name."""
    if not _could_be_ids(values):
        return False
    numbers = _whole_numbers(values)
    if ID_NAME.fullmatch(name) or KEY_NAME.fullmatch(name) or COUNTER_NAME.fullmatch(name):
        filled = as_text(values).dropna() if numbers is None else pd.Series(numbers)
        distinct = filled.nunique()
        if ID_NAME.fullmatch(name):
            return distinct > min(2, len(filled) - 1)
        if KEY_NAME.fullmatch(name):
            return distinct > len(filled) / 2
        # Joining files makes an index start anew.
        restarts = numbers is not None and distinct > len(filled) / 10 and _counts_up(numbers)
        return distinct == len(filled) or restarts
    if numbers is None or len(numbers) < _ENOUGH_ROWS:
        return False
    return bool((np.diff(numbers) == 1).all()) or (is_first and _is_index(numbers))


def looks_like_row_numbers(values: pd.Series) -> bool:
    numbers = _whole_numbers(values) if _could_be_ids(values) else None
    if numbers is None or len(numbers) < _ENOUGH_ROWS:
        return False
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all()) or _is_index(numbers)


def is_unique_code(categories: pd.Series) -> bool:
    """A category that (almost) no two rows share tells rows apart and nothing else."""
    filled = categories.dropna()
    return len(filled) >= _ENOUGH_ROWS and filled.nunique() > 0.95 * len(filled)


def _could_be_ids(values: pd.Series) -> bool:
    if values.dtype.kind in "bMm":
        return False
    if is_numeric(values):
        return not has_fractions(values.to_numpy(dtype=np.float64, na_value=np.nan))
    text = as_text(spread_sample(values)).dropna().str.removesuffix(".0")
    return len(text) > 0 and (text.str.contains("[.,]") & looks_numeric(text)).mean() <= 0.5


def _whole_numbers(values: pd.Series) -> np.ndarray | None:
    if not is_numeric(values):
        if not as_text(spread_sample(values)).dropna().str.fullmatch(r"-?\d{1,15}(\.0)?").all():
            return None
        values = pd.to_numeric(as_text(values), errors="coerce")
    numbers = values.dropna().to_numpy()
    return numbers[np.abs(numbers) < 2**63].astype(np.int64)


def _counts_up(numbers: np.ndarray) -> bool:
    return len(numbers) >= _ENOUGH_ROWS and bool((np.diff(numbers) == 1).mean() > 0.9)


def _is_index(numbers: np.ndarray) -> bool:
    """A shuffled or filtered index never repeats, where so many measurements so close would."""
    expected_repeats = len(numbers) ** 2 / (2 * (int(numbers.max()) - int(numbers.min()) + 1))
    return bool(10 <= expected_repeats <= len(numbers) / 2 and pd.Index(numbers).is_unique)
