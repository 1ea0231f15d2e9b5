"""Convert cells to text, recognise missing values, and report an error in one cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from mlknn_mlflow.errors import CellError

SEQUENCES = (list, tuple, set, np.ndarray)
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
MISSING_MARKS = ("", "?", "nan", "null", "n/a", "#n/a", "<na>")
_SHEET_ERRORS = ("#div/0!", "#value!", "#num!", "#ref!", "#name?")
# Among words, these can be real values: NA is North America, and None can be an answer.
MISSING_MARKS_AMONG_VALUES = (
    *MISSING_MARKS,
    "na",
    "none",
    "nat",
    "-",
    "--",
    "–",
    "—",
    ".",
    "\\n",
    *_SHEET_ERRORS,
)
_LONGEST_MARK = max(map(len, MISSING_MARKS_AMONG_VALUES))
# A reader gives its index one of these names if it holds the numbers that users see.
PLACES = ("row", "line")
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


def spell(cell: Any) -> str:
    """Return the text of a cell, which is the same for 3, 3.0 and "3"."""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, SEQUENCES):
        return ", ".join(map(spell, cell))
    text = str(cell)
    # JSON can hold half of an emoji, but Arrow and UTF-8 files cannot.
    return text if text.isascii() else text.encode(errors="replace").decode()


def as_arrow(text: ExtensionArray | Sequence[str | None]) -> pa.Array:
    """Convert text to an Arrow array, whose operations have less overhead than those of pandas."""
    return pa.array(text, pa.large_string(), from_pandas=True)


def from_arrow(text: pa.Array | pa.ChunkedArray) -> ExtensionArray:
    return pd.arrays.ArrowStringArray(text, dtype=_TEXT)


def as_text(values: pd.Series, marks: tuple[str, ...] = MISSING_MARKS) -> pd.Series:
    """Convert cells to stripped text, with NaN for missing values."""
    if isinstance(values.dtype, pd.StringDtype):
        text = as_arrow(values.array)
    else:
        cells = np.asarray(values.array.astype(object, copy=False))
        pairs = zip(cells, pd.isna(cells), strict=True)
        text = as_arrow([None if is_missing else spell(cell) for cell, is_missing in pairs])
    text = pc.utf8_trim_whitespace(text)
    beginnings = pc.utf8_lower(pc.utf8_slice_codeunits(text, 0, _LONGEST_MARK + 1))
    is_missing = pc.is_in(beginnings, as_arrow(marks))
    text = pc.if_else(is_missing, None, text) if pc.any(is_missing).as_py() else text
    return pd.Series(from_arrow(text), values.index, name=values.name, copy=False)


def spread_sample(values: pd.Series, size: int = 1000) -> pd.Series:
    """Sample cells from the whole column, because files are often sorted."""
    if len(values) <= size:
        return values
    return values.iloc[np.sort(np.random.default_rng(0).choice(len(values), size, replace=False))]


def place(index: pd.Index, position: int) -> str:
    if index.name in PLACES:
        return f"{index.name} {index[position]}"
    return f"row {position + 1}"


def refuse_cells(name: str, values: pd.Series, bad: Any, problem: str) -> None:
    """Raise an error for the first cell that the mask `bad` marks, if there is one."""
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
