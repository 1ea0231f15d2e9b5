"""Convert numbers, durations and booleans in the forms that people write."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from mlknn_mlflow.schema.cells import MISSING_MARKS_AMONG_VALUES, as_text, refuse_cells
from mlknn_mlflow.schema.columns import Column

# Spreadsheets save booleans in the language of their menus.
TRUTH_WORDS = {
    **dict.fromkeys(("true", "yes", "t", "y", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("false", "no", "f", "n", "falsch", "faux", "falso"), 0.0),
}
# Leading zeros mark codes such as postcodes, which are not quantities.
CODE = r"0\d+"
PLAIN_NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
DURATION = (
    r"(?:-?\d{1,5} days?,? \+?)?\d{1,6}:[0-5]\d:[0-5]\d(?:\.\d{1,6})?|-?\d{1,5} days?"
    r"|-?P(?:-?\d{1,5}D)?T(?:\d{1,2}H)?(?:\d{1,2}M)?(?:\d{1,2}(?:\.\d{1,6})?S)?"
)
OTHER_MARK = {".": ",", ",": "."}
_SPACED_THOUSANDS = "[+-]?[0-9]{1,3}(?:[ \u00a0\u202f'’][0-9]{3})+(?:[.,][0-9]+)?"


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "biuf"


def undecorated(text: pd.Series) -> pd.Series:
    """Remove currency signs, percent signs and spaces between digits, and normalise the minus."""
    if text.str.contains("[０-９]").any():
        text = text.mask(text.str.contains("[０-９]"), text.str.normalize("NFKC"))
    text = text.str.replace("−", "-").str.replace("[$€£¥₹]|%$", "", regex=True).str.strip()
    text = text.str.replace(r"^\(([0-9][0-9.,]*)\)$", r"-\1", regex=True)
    text = text.str.replace(r"^([0-9][0-9.,]*)-$", r"-\1", regex=True)
    spaced = text.str.fullmatch(_SPACED_THOUSANDS)
    return (
        text.mask(spaced, text.str.replace("[^0-9.,+-]", "", regex=True)) if spaced.any() else text
    )


def fits_mark(text: pd.Series, decimal: str) -> pd.Series:
    """Mark the cells that are numbers under this decimal mark."""
    thousands = rf"(?:\{OTHER_MARK[decimal]}[0-9]{{3}})+"
    grouped = rf"[+-]?[1-9][0-9]{{0,2}}{thousands}(?:\{decimal}[0-9]*)?"
    plain = PLAIN_NUMBER.replace(r"\.", "\\" + decimal)
    return text.str.fullmatch(f"(?:{plain}|{grouped})")


def looks_numeric(text: pd.Series) -> pd.Series:
    text = undecorated(text)
    return fits_mark(text, ".") | fits_mark(text, ",")


def plain_numbers(text: ExtensionArray, decimal: str | None) -> np.ndarray | None:
    """Convert text that holds only plain numbers and missing values, or else return None."""
    cells = pa.array(text, pa.large_string())
    if decimal == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        return _cast(cells)
    with suppress(pa.ArrowInvalid):
        # A column of prose fails on this sample, which saves converting the rest.
        _cast(_without_missing(cells[:100]))
        return _cast(_without_missing(cells))
    return None


def _cast(cells: pa.Array) -> np.ndarray:
    """Convert text to numbers with Arrow, which is as exact as Python and many times faster."""
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _without_missing(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(
        pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_MARKS_AMONG_VALUES)), None, cells
    )


def _parse(column: Column, values: pd.Series) -> np.ndarray:
    """Parse numbers. The column's decimal mark is used only where a cell is ambiguous."""
    written = as_text(values, MISSING_MARKS_AMONG_VALUES)
    text = undecorated(_in_seconds(written, column.decimal) if column.duration else written)
    column_mark = column.decimal or "."
    other = OTHER_MARK[column_mark]
    fits_column_mark, fits_other = fits_mark(text, column_mark), fits_mark(text, other)
    refuse_cells(
        column.name,
        values,
        text.notna() & ~fits_column_mark & ~fits_other,
        "is not a number like the rest of the column.\nCorrect it, or leave the cell empty.",
    )
    if not column.thousands:
        refuse_cells(
            column.name,
            values,
            fits_column_mark & fits_other & text.str.contains(other, regex=False),
            f"may have a decimal {'comma' if other == ',' else 'point'} or a thousands separator."
            f"\nWrite it as 1{column_mark}234 or as 1234.",
        )
    readings = [
        text.str.replace(OTHER_MARK[mark], "").str.replace(mark, ".")
        for mark in (column_mark, other)
    ]
    numbers = _cast(pa.array(readings[0].where(fits_column_mark, readings[1]), pa.large_string()))
    return np.where(written.str.endswith("%"), numbers / 100, numbers)


def _in_seconds(text: pd.Series, decimal: str | None) -> pd.Series:
    spans = pd.to_timedelta(text.where(text.str.fullmatch(DURATION)), errors="coerce")
    seconds = spans.dt.total_seconds().map("{:.6f}".format, na_action="ignore").astype("str")
    return seconds.str.replace(".", decimal or ".").fillna(text)


def _read_numbers(column: Column, values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    # Such a column needs no parsing, which would take five times as long.
    if values.dtype == np.float64:
        return values.to_numpy()
    if is_numeric(values):
        return values.to_numpy(np.float64, na_value=np.nan)
    if isinstance(values.dtype, pd.StringDtype):
        plain = plain_numbers(values.array, column.decimal)
        return _parse(column, values) if plain is None else plain
    # The float 1.234 is never one thousand, whatever the training file's decimal mark was.
    cells = values.astype(object)
    typed = np.array([isinstance(cell, float | np.floating | bool | np.bool_) for cell in cells])
    numbers = cells.where(typed).to_numpy(np.float64) if len(cells) else np.empty(0)
    if typed.all():
        return numbers
    return np.where(typed, numbers, _read_numbers(column, as_text(cells.mask(typed))))


def to_numbers(column: Column, values: pd.Series) -> pd.Series:
    numbers = _read_numbers(column, values)
    problem = "is infinite.\nPut a finite number there, or leave the cell empty."
    refuse_cells(column.name, values, np.isinf(numbers), problem)
    if values.dtype == np.float64:
        return values
    return pd.Series(numbers, index=values.index, name=column.name, copy=False)


def truth_values(values: pd.Series) -> pd.Series:
    """Convert truth words to 1 and 0. Numbers stay, missing values are NaN, and the rest is inf."""
    if is_numeric(values):
        return values.astype("float64")
    if (
        isinstance(values.dtype, pd.StringDtype)
        and (plain := plain_numbers(values.array, ".")) is not None
    ):
        return pd.Series(plain, index=values.index, copy=False)
    codes, distinct = pd.factorize(as_text(values, MISSING_MARKS_AMONG_VALUES))
    words = pd.Series(distinct).str.lower()
    numbers = pd.to_numeric(words.str.replace(",", ".").str.replace("−", "-"), errors="coerce")
    known = words.map(TRUTH_WORDS).astype("float64").fillna(numbers).fillna(np.inf)
    return pd.Series(np.append(known, np.nan)[codes], index=values.index)


def to_booleans(column: Column, values: pd.Series) -> pd.Series:
    truth = truth_values(values)
    problem = "is neither true nor false.\nWrite true/false, yes/no or 1/0, or leave it empty."
    refuse_cells(column.name, values, truth.notna() & ~truth.isin((0, 1)), problem)
    return truth
