"""Numbers and booleans as people write them."""

from contextlib import suppress

import numpy as np
import pandas as pd

from mlknn_mlflow.schema.cells import GAPS_AMONG_VALUES, as_text, refuse_cells
from mlknn_mlflow.schema.columns import Column

# Spreadsheets save booleans in the language of their menus.
TRUTH_WORDS = {
    **dict.fromkeys(("true", "yes", "t", "y", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("false", "no", "f", "n", "falsch", "faux", "falso"), 0.0),
}
# Leading zeros mark codes, such as postcodes, which have no order.
CODE = r"0\d+"
_OTHER_MARK = {".": ",", ",": "."}
_PLAIN = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"
_SPACED_THOUSANDS = "[+-]?[0-9]{1,3}(?:[ \u00a0\u202f'’][0-9]{3})+(?:[.,][0-9]+)?"


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "biuf"


def _undecorated(text: pd.Series) -> pd.Series:
    """Without currency and percent signs and spaced thousands, and with a plain minus."""
    wide = text.str.contains("[０-９]")
    text = text.mask(wide, text[wide].str.normalize("NFKC"))
    text = text.str.replace("−", "-").str.replace("[$€£¥₹]|%$", "", regex=True).str.strip()
    text = text.str.replace(r"^\(([0-9][0-9.,]*)\)$", r"-\1", regex=True)
    text = text.str.replace(r"^([0-9][0-9.,]*)-$", r"-\1", regex=True)
    spaced = text.str.fullmatch(_SPACED_THOUSANDS)
    return text.mask(spaced, text[spaced].str.replace("[^0-9.,+-]", "", regex=True))


def _fits(text: pd.Series, decimal: str) -> pd.Series:
    """Which cells are numbers under this decimal mark."""
    thousands = rf"(?:\{_OTHER_MARK[decimal]}[0-9]{{3}})+"
    grouped = rf"[+-]?[1-9][0-9]{{0,2}}{thousands}(?:\{decimal}[0-9]*)?"
    plain = _PLAIN.replace(r"\.", "\\" + decimal)
    return text.str.fullmatch(f"(?:{plain}|{grouped})")


def looks_numeric(text: pd.Series) -> pd.Series:
    text = _undecorated(text)
    return _fits(text, ".") | _fits(text, ",")


def decimal_mark(text: pd.Series) -> str | None:
    """The mark under which more cells are numbers; None where the cells do not tell."""
    text = _undecorated(text)
    lead = int(_fits(text, ".").sum()) - int(_fits(text, ",").sum())
    return None if lead == 0 else "." if lead > 0 else ","


def _cast(text: pd.Series) -> pd.Series:
    # Arrow's cast is exact, like Python's, and many times faster.
    if getattr(text.dtype, "storage", None) == "pyarrow":
        text = text.astype("float64[pyarrow]")
    return text.astype("float64")


def _parse(column: Column, values: pd.Series) -> pd.Series:
    written = as_text(values, GAPS_AMONG_VALUES)
    text = _undecorated(written)
    decimal = decimal_mark(text) or column.decimal
    if decimal is None:
        refuse_cells(
            column.name,
            values,
            text.str.contains(",") & _fits(text, ","),
            "may have a decimal comma or a thousands separator.\nWrite it as 1.234 or as 1234.",
        )
        decimal = "."
    refuse_cells(
        column.name,
        values,
        text.notna() & ~_fits(text, decimal),
        "is not a number like the rest of the column.\nCorrect it, or leave the cell empty.",
    )
    numbers = _cast(text.str.replace(_OTHER_MARK[decimal], "").str.replace(decimal, "."))
    return numbers.mask(written.str.endswith("%"), numbers / 100)


def _read_numbers(column: Column, values: pd.Series) -> pd.Series:
    if is_numeric(values):
        return values.astype("float64")
    if isinstance(values.dtype, pd.StringDtype):
        with suppress(ValueError):  # plain numbers and gaps need no patterns
            text = as_text(values, GAPS_AMONG_VALUES)
            if column.decimal != ",":
                return _cast(text)
            if not text.str.contains(".", regex=False).any():
                return _cast(text.str.replace(",", "."))
        return _parse(column, values)
    # A typed 1.234 is never a thousand, whatever the training file's decimal mark.
    values = values.astype(object)
    typed = values.map(lambda cell: isinstance(cell, int | float | np.number | np.bool_))
    typed = typed.astype(bool)
    numbers = values.where(typed).astype("float64")
    return numbers if typed.all() else numbers.where(typed, _parse(column, values.mask(typed)))


def to_numbers(column: Column, values: pd.Series) -> pd.Series:
    numbers = _read_numbers(column, values)
    problem = "is infinite.\nPut a finite number there, or leave the cell empty."
    refuse_cells(column.name, values, np.isinf(numbers.to_numpy()), problem)
    return numbers


def truth_values(values: pd.Series) -> pd.Series:
    """1 and 0 for truth words, the number for a number, NaN for a gap, infinity for the rest."""
    if is_numeric(values):
        return values.astype("float64")
    codes, distinct = pd.factorize(values.astype("str"))
    words = as_text(pd.Series(distinct), GAPS_AMONG_VALUES).str.lower()
    numbers = pd.to_numeric(words.str.replace(",", ".").str.replace("−", "-"), errors="coerce")
    known = words.map(TRUTH_WORDS).astype("float64").fillna(numbers)
    known = known.mask(known.isna() & words.notna(), np.inf)
    return pd.Series(np.append(known, np.nan)[codes], index=values.index)


def to_booleans(column: Column, values: pd.Series) -> pd.Series:
    truth = truth_values(values)
    problem = "is neither true nor false.\nWrite true/false, yes/no or 1/0, or leave it empty."
    refuse_cells(column.name, values, truth.notna() & ~truth.isin((0, 1)), problem)
    return truth
