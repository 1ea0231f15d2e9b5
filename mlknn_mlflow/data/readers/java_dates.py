"""Dates in the formats of Java's SimpleDateFormat, which ARFF files declare."""

import re
from itertools import product

import pandas as pd

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import refuse_cells

_DATE_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.")
# Java's SimpleDateFormat reads several spellings for one letter, and strptime only one.
_DATE_DIRECTIVES = {
    **dict.fromkeys(("y", "yy", "YY"), ("%y", "%Y")),
    **dict.fromkeys(("yyy", "Y"), ("%Y",)),
    **dict.fromkeys(("M", "MM"), ("%m",)),
    **dict.fromkeys("zZX", ("%z", "%Z", "GMT%z")),
    "MMM": ("%b", "%B"),
    "E": ("%a", "%A"),
    "h": ("%I", "%H"),
    **{letter: (f"%{code}",) for letter, code in zip("dDHmsSa", "djHMSfp", strict=True)},
}


def read_dates(name: str, date_format: str, text: pd.Series) -> pd.Series:
    """In UTC, where the format has a time zone."""
    dates = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]")
    unread = text.str.contains(r"\d")  # pandas reads "now" and "today" in any format
    for form in _strptime_formats(name, date_format):
        parsed = pd.to_datetime(text[unread], format=form, errors="coerce", utc=True)
        parsed = parsed.dt.tz_localize(None).dt.as_unit("us")
        dates = dates.fillna(parsed)
        unread &= dates.isna()
    declared = date_format or "yyyy-MM-dd'T'HH:mm:ss"
    problem = f'does not fit the date format "{declared}".\nCorrect it, or write ? for a gap.'
    refuse_cells(name, text, text.notna() & dates.isna(), problem)
    return dates


def _strptime_formats(name: str, date_format: str) -> list[str]:
    if not date_format:
        return ["ISO8601"]
    tokens = list(_DATE_TOKEN.finditer(date_format))
    letters = [token[1] for token in tokens if token[1]]
    # In yyyy-mm-dd and yyyy-MM-DD, mm is the minute and DD the day of the year.
    is_slip = ("d" in letters and "M" not in letters) or {"M", "D"} <= set(letters)
    choices = [_directives(token[0]) for token in tokens]
    directives = [choice for token, choice in zip(tokens, choices, strict=True) if token[1]]
    if is_slip or not all(choices) or len(set(directives)) < len(directives):
        raise InputError(
            f'Cannot use the date format "{date_format}" of {name!r}.\n'
            'Write it like "yyyy-MM-dd HH:mm:ss", with MM for the month and mm for the minute.'
        )
    return ["".join(choice) for choice in product(*choices)]


def _directives(token: str) -> tuple[str, ...]:
    if token.isascii() and token.isalpha():
        return _DATE_DIRECTIVES.get(token[:3]) or _DATE_DIRECTIVES.get(token[0], ())
    if token.startswith("'"):
        token = token[1:-1].replace("''", "'") or "'"
    return (token.replace("%", "%%"),)
