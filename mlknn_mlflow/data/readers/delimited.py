"""CSV and TSV. Every cell is kept as text, so that 007 stays 007."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlknn_mlflow.data.readers.spreadsheet import (
    HEAD_ROWS,
    file_decimal,
    first_table_row,
    is_header,
    spreadsheet_table,
)
from mlknn_mlflow.data.table import NO_ROWS, Table, numbered
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.numbers import CODE
from mlknn_mlflow.threads import run_parallel

_DELIMITERS = "\t;,|"
_BATCH_CELLS = 1_000_000

Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str] | None
    width: int
    start: int
    """The line of the first row of data."""


def read_delimited(text: str) -> Table:
    layout = find_layout(text)
    frame = read_rows_as_text(text, layout)
    table = spreadsheet_table(frame, layout.header)
    decimal = file_decimal(table.frame, semicolons=layout.delimiter == ";")
    return replace(table, decimal=decimal, numbers=plain_numbers(table.frame, decimal))


def find_layout(text: str) -> Layout:
    csv.field_size_limit(2**31 - 1)  # the default refuses a long document in a cell
    delimiter = _find_delimiter(text)
    head = _head(text, delimiter)
    head = head[first_table_row([cells for _, cells in head]) :]
    first, *below = (cells for _, cells in head)
    header = first if is_header(first, below) else None
    body = head if header is None else head[1:]
    if not body:
        raise InputError(NO_ROWS)
    return Layout(delimiter, header, _used_width(first, below), start=body[0][0])


def _lines(text: str) -> Iterator[str]:
    return (match.group() for match in re.finditer(r".*\n|.+", text))


def _records(text: str, delimiter: str, start: int = 1) -> Iterator[Record]:
    """Each row from line `start` on, with the line that it starts on."""
    lines = islice(_lines(text), start - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = start
    for cells in reader:
        if cells and not (len(cells) == 1 and cells[0].isspace()):
            yield line, cells
        line = start + reader.line_num


def _head(text: str, delimiter: str) -> list[Record]:
    start = 2 if re.match(r'"?sep=."?\n', text) else 1
    return list(islice(_records(text, delimiter, start), HEAD_ROWS))


def _find_delimiter(text: str) -> str:
    """The delimiter that cuts the most rows into equally many cells."""

    def agreement(delimiter: str) -> tuple[int, bool]:
        rows = [cells for _, cells in _head(text, delimiter)]
        width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
        # Decimal commas and tags also cut the rows evenly, but never the header.
        first = next((row for row in rows if len(row) > 1), [])
        return (count, len(first) == width) if width > 1 else (0, delimiter == ",")

    return max(_DELIMITERS, key=agreement)


def _used_width(header: list[str], below: list[list[str]]) -> int:
    """The header's width, without the delimiters that trail it."""
    width = len(header)
    while not header[width - 1].strip() and all(len(row) < width for row in below):
        width -= 1
    return width


def read_rows_as_text(text: str, layout: Layout) -> pd.DataFrame:
    delimiter, width = layout.delimiter, layout.width
    records = _closed_records(text, delimiter, layout.start)
    batches, lines = [], []
    while batch := list(islice(records, _BATCH_CELLS // width + 1)):
        rows = [_fitted(line, cells, width, delimiter) for line, cells in batch]
        batches.append(_columns(rows, width))
        lines += [line for line, _ in batch]
    return (
        pa.concat_tables(batches)
        .to_pandas()
        .set_axis(numbered(lines))
        .set_axis(range(width), axis=1)
    )


def _columns(rows: list[list[str]], width: int) -> pa.Table:
    """In Arrow, where a cell takes a fraction of the memory of a Python string."""
    cells = pa.array(list(chain.from_iterable(rows)), pa.large_string())
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    cells = cells.take(np.arange(len(cells)).reshape(len(rows), width).T.ravel())
    return pa.table({str(i): cells.slice(i * len(rows), len(rows)) for i in range(width)})


def _fitted(line: int, cells: list[str], width: int, delimiter: str) -> list[str]:
    if len(cells) == width:
        return cells
    if not "".join(cells).strip():
        return [""] * width
    if len(cells) > width and not "".join(cells[width:]).strip():
        return cells[:width]
    raise InputError(
        f"Line {line} has {len(cells)} cells, but the header has {width}: "
        f"{delimiter.join(cells)[:60]!r}\n"
        f"Complete or remove the line, and put quotes around any cell that holds {delimiter!r}."
    )


def _closed_records(text: str, delimiter: str, start: int) -> Iterator[Record]:
    """A stray quote swallows the rows after it, and can still leave the right number of cells."""
    lines: list[str] = []
    for line, cells in _records(text, delimiter, start):
        if breaks := "".join(cells).count("\n"):
            lines = lines or list(_lines(text))
            record = lines[line - 1 : line + breaks]
            try:
                list(csv.reader(record, delimiter=delimiter, skipinitialspace=True, strict=True))
            except csv.Error:
                raise InputError(
                    f"Line {line} opens a quote that it does not close.\n"
                    'Close it; inside a quoted cell, write " as "".'
                ) from None
        yield line, cells


def plain_numbers(frame: pd.DataFrame, decimal: str | None) -> dict[Any, np.ndarray]:
    """A short cut through the columns that hold only plain numbers, on all cores."""

    def cast(cells: pa.ChunkedArray) -> np.ndarray | None:
        if pc.any(pc.match_substring_regex(cells[:1000], f"^{CODE}$")).as_py():
            return None
        if decimal == ",":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        try:
            return cells.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None

    columns = run_parallel(cast, [pa.array(frame[name], pa.large_string()) for name in frame])
    return {name: values for name, values in zip(frame, columns, strict=True) if values is not None}
