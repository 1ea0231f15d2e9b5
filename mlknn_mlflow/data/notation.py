"""How a training file writes its numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from mlknn_mlflow.data.table import Table
from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.numbers import CODE, decimal_mark, plain_numbers

_EXACT_BELOW = 1e15
_POWERS_OF_TEN = 10.0 ** np.arange(1, 16)


def file_decimal(table: Table, names: Sequence[str]) -> str | None:
    """Other columns tell what 1,234 means where its own does not."""
    dense = [name for name in names if name not in table.sparse_positions]
    head = table.frame[dense[:200]].iloc[:100].to_numpy(dtype=object).ravel()
    cells = as_text(pd.Series([cell for cell in head if isinstance(cell, str)], dtype=object))
    semicolons = table.delimiter == ";"
    with_point = cells[cells.str.contains(".", regex=False)]
    if not semicolons and decimal_mark(with_point) == ".":
        return "."  # whatever lists such as 3,14 suggest
    commas = semicolons and cells.str.fullmatch(r"-?\d+,\d+").any()
    return decimal_mark(cells) or ("," if commas else None)


def with_numbers(table: Table, names: Sequence[str], decimal: str | None) -> Table:
    """Convert, once and on all cores, those of these columns that plainly hold numbers."""
    wanted = set(names)
    texts = {
        str(name): values.array
        for name, values in table.frame.items()
        if name in wanted and isinstance(values.dtype, pd.StringDtype)
    }
    found = table.for_columns(lambda text: _unless_codes(text, decimal), texts.values())
    parsed = {name: cast for name, cast in zip(texts, found, strict=True) if cast is not None}
    return replace(table, parsed=parsed)


def _unless_codes(text: ExtensionArray, decimal: str | None) -> np.ndarray | None:
    """Codes with leading zeros, and ids too long for a float, need their spelling."""
    numbers = plain_numbers(text, decimal)
    if numbers is None or has_fractions(numbers):
        return numbers
    is_long = np.fmax.reduce(np.abs(numbers)) >= _EXACT_BELOW
    return None if is_long or _has_codes(text, numbers) else numbers


def _has_codes(text: ExtensionArray, numbers: np.ndarray) -> bool:
    """Only cells that are longer than their numbers can be; a pattern takes long to compile."""
    lengths = pc.binary_length(pa.array(text)).to_numpy(zero_copy_only=False)
    digits = 1 + np.searchsorted(_POWERS_OF_TEN, numbers, side="right")
    is_longer = (lengths > digits) & (numbers >= 0)
    return is_longer.any() and pd.Series(text[is_longer]).str.fullmatch(rf"\s*{CODE}\s*").any()


def has_fractions(numbers: np.ndarray) -> bool:
    glance = numbers[:1000]
    if np.count_nonzero(glance > np.floor(glance)):
        return True
    return len(numbers) > len(glance) and bool((numbers > np.floor(numbers)).any())
