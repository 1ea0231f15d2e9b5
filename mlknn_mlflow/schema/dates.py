"""Convert dates. ISO dates are always accepted, and each column can have one local format."""

import numpy as np
import pandas as pd

from mlknn_mlflow.schema.cells import MISSING_MARKS_AMONG_VALUES, as_text, refuse_cells
from mlknn_mlflow.schema.columns import Column

ISO = "ISO8601"
PER_SECOND = {"s": 1, "ms": 1000}
DIGITS, EIGHT_DIGITS = "%Y%m%d", r"^((?:19|20)\d\d|9999)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_UNIT = "datetime64[us]"
UNAMBIGUOUS_FORMATS = (
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# This is stricter than the parser, which also accepts a bare year or a version like 1.2.10.
_SHAPE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4})(?:[T ]\d\d?:.{2,24})?"
)

_NANOSECONDS_PER_DAY = 86_400e9


def _tidied(text: pd.Series) -> pd.Series:
    """Remove nanoseconds, because one such cell makes pandas refuse the year 9999 in all others."""
    text = text.str.replace("[\\s\u00a0\u202f]+", " ", regex=True)
    text = text.str.replace(" (?:UTC|GMT)$", "", regex=True)
    return text.str.replace(r"(:\d\d\.\d{6})\d+", r"\1", regex=True)


def parse_dates(text: pd.Series, date_format: str) -> pd.Series:
    """Parse dates with or without a time. A cell that fits neither ISO nor the format gives NaT."""
    text = _tidied(text)
    shaped = text.str.fullmatch(_SHAPE)
    dates = pd.Series(pd.NaT, index=text.index, dtype=_UNIT)
    local = [] if date_format == ISO else [date_format + time for time in _TIMES]
    for attempt in (ISO, *local):
        unread = (dates.isna() & shaped).to_numpy()
        if unread.any():
            parsed = pd.to_datetime(text[unread], format=attempt, errors="coerce", utc=True)
            dates[unread] = parsed.dt.tz_localize(None).astype(_UNIT).to_numpy()
    return dates


def looks_like_date(text: pd.Series) -> pd.Series:
    return _tidied(text).str.fullmatch(_SHAPE)


def _counts_as_iso(text: pd.Series, unit: str) -> pd.Series:
    counts = pd.to_numeric(text.where(text.str.fullmatch(r"\d{9,13}(\.\d*)?")))
    dates = pd.to_datetime(counts.where(counts < 9e9 * PER_SECOND[unit]), unit=unit)
    return dates.dt.strftime("%Y-%m-%d %H:%M:%S.%f").astype("str").fillna(text)


def to_dates(column: Column, values: pd.Series) -> pd.Series:
    if values.dtype.kind == "M":
        return pd.to_datetime(values, utc=True).dt.tz_localize(None).astype(_UNIT)
    text = as_text(values, MISSING_MARKS_AMONG_VALUES)
    if column.date_format in PER_SECOND:
        text = _counts_as_iso(text, column.date_format)
    elif column.date_format == DIGITS:
        text = text.str.replace(EIGHT_DIGITS, r"\1-\2-\3", regex=True)
    is_iso_now = column.date_format in (None, DIGITS, *PER_SECOND)
    dates = parse_dates(text, ISO if is_iso_now else str(column.date_format))
    for unmistakable in UNAMBIGUOUS_FORMATS:
        if not (unread := (text.notna() & dates.isna()).to_numpy()).any():
            return dates
        dates[unread] = parse_dates(text[unread], unmistakable).to_numpy()
    problem = (
        "is not a date like the rest of the column.\nWrite it as 2024-12-31, or leave it empty."
    )
    refuse_cells(column.name, values, text.notna() & dates.isna(), problem)
    return dates


def days_since_1970(values: pd.Series) -> np.ndarray:
    elapsed = values.to_numpy("datetime64[us]") - np.datetime64(0, "us")
    # Floats are used because integer nanoseconds end in 2262. Stored models rely on this unit.
    return elapsed / np.timedelta64(1, "us") * 1000 / _NANOSECONDS_PER_DAY
