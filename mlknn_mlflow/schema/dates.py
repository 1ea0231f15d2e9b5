"""Dates: ISO always, and one local format for each column."""

import re

import pandas as pd

from mlknn_mlflow.schema.cells import GAPS_AMONG_VALUES, as_text, refuse_cells, spread_sample
from mlknn_mlflow.schema.columns import Column

ISO = "ISO8601"
_PER_SECOND = {"s": 1, "ms": 1000}
_DIGITS, _EIGHT_DIGITS = "%Y%m%d", r"^((?:19|20)\d\d|9999)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_STAMP_NAME = re.compile(
    r"(?i:time|date|day|created|updated|posted|published|modified|stamp|epoch|(\b|_)(at|ts|utc)$)|[a-z]At$"
)
_UNIT = "datetime64[us]"
_SWAPPED = {
    f"%d{mark}%m{mark}{year}": f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")
}
_UNMISTAKABLE = (
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
)
_FORMATS = (ISO, *_UNMISTAKABLE, "%d.%m.%y", "%d-%b-%y", *_SWAPPED, *_SWAPPED.values())
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# Stricter than the parser, which also takes a bare year, or a version such as 1.2.10.
_SHAPE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4})(?:[T ]\d\d?:.{2,24})?"
)


def _tidied(text: pd.Series) -> pd.Series:
    """One cell with nanoseconds would make pandas refuse the year 9999 in all the others."""
    text = text.str.replace("[\\s\u00a0\u202f]+", " ", regex=True)
    text = text.str.replace(" (?:UTC|GMT)$", "", regex=True)
    return text.str.replace(r"(:\d\d\.\d{6})\d+", r"\1", regex=True)


def _parse(text: pd.Series, date_format: str) -> pd.Series:
    """NaT where a cell fits neither ISO nor the format, with or without a time."""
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


def learn_format(name: str, text: pd.Series) -> str | None:
    """The format that reads most cells; None if none reads half of them."""
    distinct = text.dropna().drop_duplicates()
    possible = [form for form in _FORMATS if _parse(distinct[:50], form).notna().mean() >= 0.5]
    if possible[:1] == [ISO] and _parse(distinct, ISO).notna().all():
        return ISO
    counts = {form: _parse(distinct, form).count() for form in possible}
    best = max(counts, key=lambda form: counts[form], default=None)
    if best in _SWAPPED and counts.get(_SWAPPED[best]) == counts[best]:
        dates = _parse(text, best)
        problem = "may have the day or the month first.\nWrite the dates as 2024-12-31."
        refuse_cells(name, text, dates.notna() & (dates != _parse(text, _SWAPPED[best])), problem)
    return best


def number_format(name: str, values: pd.Series, is_date: bool) -> str | None:
    """How a column such as `created_at` writes dates as numbers: from 1970, or as 20240131."""
    if not (is_date or _STAMP_NAME.search(name)) or values.dtype.kind in "bMm":
        return None
    text = as_text(spread_sample(values)).dropna()
    if len(text) and text.str.fullmatch(_EIGHT_DIGITS).all():
        return _DIGITS
    counts = pd.to_numeric(text, errors="coerce")
    for unit, per_second in _PER_SECOND.items():
        if len(counts) and counts.between(5e8 * per_second, 4e9 * per_second).all():
            return unit
    return None


def _counts_as_iso(text: pd.Series, unit: str) -> pd.Series:
    counts = pd.to_numeric(text.where(text.str.fullmatch(r"\d{9,13}(\.\d*)?")))
    dates = pd.to_datetime(counts.where(counts < 9e9 * _PER_SECOND[unit]), unit=unit)
    return dates.dt.strftime("%Y-%m-%d %H:%M:%S.%f").astype("str").fillna(text)


def to_dates(column: Column, values: pd.Series) -> pd.Series:
    if values.dtype.kind == "M":
        return pd.to_datetime(values, utc=True).dt.tz_localize(None).astype(_UNIT)
    text = as_text(values, GAPS_AMONG_VALUES)
    if column.date_format in _PER_SECOND:
        text = _counts_as_iso(text, column.date_format)
    elif column.date_format == _DIGITS:
        text = text.str.replace(_EIGHT_DIGITS, r"\1-\2-\3", regex=True)
    is_iso_now = column.date_format in (None, _DIGITS, *_PER_SECOND)
    dates = _parse(text, ISO if is_iso_now else str(column.date_format))
    for unmistakable in _UNMISTAKABLE:
        if not (unread := (text.notna() & dates.isna()).to_numpy()).any():
            return dates
        dates[unread] = _parse(text[unread], unmistakable).to_numpy()
    problem = (
        "is not a date like the rest of the column.\nWrite it as 2024-12-31, or leave it empty."
    )
    refuse_cells(column.name, values, text.notna() & dates.isna(), problem)
    return dates
