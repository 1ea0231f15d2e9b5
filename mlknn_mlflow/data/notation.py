"""How a training file writes its numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mlknn_mlflow.data.table import Table
from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.numbers import CODE, decimal_mark, plain_numbers
from mlknn_mlflow.threads import run_parallel

_EXACT_BELOW = 1e15


def file_decimal(table: Table, names: Sequence[str]) -> str | None:
    """Other columns tell what 1,234 means where its own does not."""
    dense = [name for name in names if name not in table.sparse_positions]
    head = table.frame.iloc[:100][dense[:200]].to_numpy(dtype=object).ravel()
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
    columns = {name: table.written(name) for name in table.frame}
    texts = [
        values
        for name, values in columns.items()
        if name in wanted and isinstance(values.dtype, pd.StringDtype)
    ]
    found = run_parallel(lambda values: _unless_codes(values, decimal), texts)
    numbers = {text.name: cast for text, cast in zip(texts, found, strict=True) if cast is not None}
    if not numbers:
        return table
    arrays = {name: numbers.get(name, values.array) for name, values in columns.items()}
    return replace(table, frame=pd.DataFrame(arrays, index=table.frame.index, copy=False))


def _unless_codes(values: pd.Series, decimal: str | None) -> np.ndarray | None:
    """Codes with leading zeros, and ids too long for a float, need their spelling."""
    numbers = plain_numbers(values, decimal)
    if numbers is None or has_fractions(numbers):
        return numbers
    is_long = np.fmax.reduce(np.abs(numbers)) >= _EXACT_BELOW
    return None if is_long or values.str.fullmatch(rf"\s*{CODE}\s*").any() else numbers


def has_fractions(numbers: np.ndarray) -> bool:
    return any((part > np.floor(part)).any() for part in (numbers[:100], numbers))
