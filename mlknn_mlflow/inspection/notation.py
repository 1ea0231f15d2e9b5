"""How a training table writes its numbers and its dates."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlknn_mlflow.inspection.profile import Profile
from mlknn_mlflow.schema.blocks import Block, Cells, as_series, map_blocks
from mlknn_mlflow.schema.cells import (
    MISSING_MARKS_AMONG_VALUES,
    as_arrow,
    as_text,
    refuse_cells,
    spread_sample,
)
from mlknn_mlflow.schema.dates import (
    DIGITS,
    EIGHT_DIGITS,
    ISO,
    PER_SECOND,
    UNAMBIGUOUS_FORMATS,
    parse_dates,
)
from mlknn_mlflow.schema.numbers import (
    CODE,
    DURATION,
    OTHER_MARK,
    fits_mark,
    plain_numbers,
    undecorated,
)
from mlknn_mlflow.schema.table import Table

_HEAD_ROWS, _HEAD_COLUMNS, _DATE_SAMPLE = 100, 200, 50
_STARTS_LIKE_A_NUMBER = re.compile(r"\s*[-+]?([.,]?\d|inf)", re.IGNORECASE)
# Timestamps from 1985 to 2096 are recognised. Many other numbers are as large, so the name must
# start or end with a word for a time. Numbers such as 20240131 are evidence enough by themselves,
# so for them the word may stand anywhere.
_EARLIEST_SECOND, _LATEST_SECOND = 5e8, 4e9
_TIME_WORDS = "time|date|created|updated|posted|published|modified|stamp|epoch"
_TIMESTAMP_NAME = re.compile(
    rf"(\w+ )*(?<!to )({_TIME_WORDS}|day|at|ts|utc|(unix|event|start|end|date)time|\w*(date|stamp)"
    rf"|(created|updated|modified)(at|on))( (s|ms|secs?|seconds|millis|unix|\d+))?|({_TIME_WORDS}"
    r"|timestamp|datetime)( \w+)*"
)
_DATE_NAME = re.compile(rf"{_TIME_WORDS}|day|\b(at|ts|utc)$")
_EXACT_BELOW = 1e15  # A float holds every whole number below this.
_POWERS_OF_TEN = 10.0 ** np.arange(1, 16)

_SWAPPED = {
    f"%d{mark}%m{mark}{year}": f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")
}


_FORMATS = (ISO, *UNAMBIGUOUS_FORMATS, "%d.%m.%y", "%d-%b-%y", *_SWAPPED, *_SWAPPED.values())


def file_decimal(table: Table, names: Sequence[str]) -> str | None:
    """Find the file's decimal mark, which decides a cell such as 1,234 if its column cannot."""
    dense = [name for name in names if name in table.dense][:_HEAD_COLUMNS]
    heads = (table.dense[name][:_HEAD_ROWS] for name in dense)
    head = [cell for cells in heads for cell in as_series(cells).tolist() if isinstance(cell, str)]
    cells = as_text(pd.Series(head, dtype="str"))
    semicolons = table.delimiter == ";"
    with_point = cells[cells.str.contains(".", regex=False)]
    if not semicolons and decimal_mark(with_point) == ".":
        return "."  # Cells such as 3,14 are then lists.
    commas = semicolons and cells.str.fullmatch(r"-?\d+,\d+").any()
    return decimal_mark(cells) or ("," if commas else None)


def number_notations(profile: Profile, decimal: str | None) -> list[dict[str, Any]]:
    """Give the `decimal`, `thousands` and `duration` of each column."""
    texts = undecorated(profile.texts)
    fits = {mark: fits_mark(texts, mark) for mark in OTHER_MARK}
    leads = profile.distinct(fits["."]) - profile.distinct(fits[","])
    marks = [decimal if lead == 0 else "." if lead > 0 else "," for lead in leads.tolist()]
    is_grouped = {
        mark: profile.distinct(fits[mark] & texts.str.contains(other, regex=False)) > 0
        for mark, other in OTHER_MARK.items()
    }
    has_durations = (profile.distinct(profile.texts.str.fullmatch(DURATION)) > 0).tolist()
    return [
        {
            "decimal": mark,
            "thousands": bool(mark and is_grouped[mark][at]),
            "duration": has_durations[at],
        }
        for at, mark in enumerate(marks)
    ]


def numeric_date_format(table: Table, name: str, is_date: bool) -> str | None:
    """Tell whether a column holds dates as numbers: counted from 1970, or written as 20240131."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()
    if not (is_date or _DATE_NAME.search(words)) or table.column(name).dtype.kind in "bMm":
        return None
    text = as_text(spread_sample(table.column(name))).dropna()
    if text.empty:
        return None
    if text.str.fullmatch(EIGHT_DIGITS).all():
        return DIGITS
    if is_date or _TIMESTAMP_NAME.fullmatch(words):
        counts = pd.to_numeric(text, errors="coerce")
        for unit, per_second in PER_SECOND.items():
            if counts.between(_EARLIEST_SECOND * per_second, _LATEST_SECOND * per_second).all():
                return unit
    return None


def with_numbers(table: Table, names: Sequence[str], decimal: str | None) -> Table:
    """Give a numeric type to those of these columns that plainly hold numbers.

    They are then parsed only once, and need no profile of their texts.
    """
    names = [name for name in names if _may_be_numbers(table.dense.get(name))]

    def parse(block: Block) -> dict[str, np.ndarray]:
        return _parse_block(block, [names[at] for at in block.positions], table, decimal)

    blocks = map_blocks(parse, [table.dense[name] for name in names])
    return table.with_columns({name: cells for block in blocks for name, cells in block.items()})


def _may_be_numbers(cells: Cells | None) -> bool:
    if not isinstance(cells, pa.ChunkedArray):
        return False
    first = (cells[0].as_py() or "").strip()
    return first.lower() in MISSING_MARKS_AMONG_VALUES or bool(_STARTS_LIKE_A_NUMBER.match(first))


def _parse_block(
    block: Block, names: list[str], table: Table, decimal: str | None
) -> dict[str, np.ndarray]:
    numbers = plain_numbers(block.cells.array, decimal)
    if numbers is None:  # One word spoils the block, so each column is tried by itself.
        parsed: dict[str, np.ndarray] = {}
        for name in names if len(names) > 1 else ():
            parsed |= _parse_block(Block([0], table.column(name)), [name], table, decimal)
        return parsed
    columns = block.by_column(numbers)
    is_kept = np.array([has_fractions(column) for column in columns])
    if not is_kept.all():
        is_kept |= ~block.by_column(_need_spelling(block.cells, numbers)).any(axis=1)
    return dict(compress(zip(names, columns, strict=True), is_kept))


def _need_spelling(text: pd.Series, numbers: np.ndarray) -> np.ndarray:
    """Mark codes with leading zeros, and ids that are too long for a float."""
    lengths = pc.binary_length(as_arrow(text.array)).to_numpy(zero_copy_only=False)
    digits = 1 + np.searchsorted(_POWERS_OF_TEN, numbers, side="right")
    is_code = (lengths > digits) & (numbers >= 0)  # Only these few need the slow pattern.
    if is_code.any():
        is_code[is_code] = text[is_code].str.fullmatch(rf"\s*{CODE}\s*")
    return is_code | (np.abs(numbers) >= _EXACT_BELOW)


def has_fractions(numbers: np.ndarray) -> bool:
    """Tell whether any number is not whole.

    The first rows usually show it, so that a long column need not be read.
    """
    return any(np.count_nonzero(part > np.floor(part)) for part in (numbers[:_HEAD_ROWS], numbers))


def decimal_mark(text: pd.Series) -> str | None:
    """Return the decimal mark under which more cells are numbers, or None if both are equal."""
    text = undecorated(text)
    lead = int(fits_mark(text, ".").sum()) - int(fits_mark(text, ",").sum())
    return None if lead == 0 else "." if lead > 0 else ","


def date_format(name: str, text: pd.Series) -> str | None:
    """Return the date format that fits the most cells, or None if no format fits half of them."""
    distinct = text.dropna().drop_duplicates()
    possible = [
        form
        for form in _FORMATS
        if parse_dates(distinct[:_DATE_SAMPLE], form).notna().mean() >= 0.5
    ]
    if possible[:1] == [ISO] and parse_dates(distinct, ISO).notna().all():
        return ISO
    counts = {form: parse_dates(distinct, form).count() for form in possible}
    best = max(counts, key=lambda form: counts[form], default=None)
    if best in _SWAPPED and counts.get(_SWAPPED[best]) == counts[best]:
        dates = parse_dates(text, best)
        problem = "may have the day or the month first.\nWrite the dates as 2024-12-31."
        refuse_cells(
            name, text, dates.notna() & (dates != parse_dates(text, _SWAPPED[best])), problem
        )
    return best
