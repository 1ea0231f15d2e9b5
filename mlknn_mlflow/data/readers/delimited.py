"""CSV and TSV. Every cell is kept as text, so that 007 stays 007.

Arrow reads a file with one row on each line; the csv module reads any other, since it can
tell on which line a row starts.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mlknn_mlflow.columns.cells import as_text
from mlknn_mlflow.columns.numbers import CODE, decimal_mark
from mlknn_mlflow.data.readers.header import (
    HEAD_ROWS,
    first_table_row,
    is_header,
    spreadsheet_table,
)
from mlknn_mlflow.data.table import NO_ROWS, Table, numbered
from mlknn_mlflow.errors import InputError

_DELIMITERS = "\t;,|"
_BATCH_CELLS = 1_000_000

Record = tuple[int, list[str]]


def read_delimited(text: str) -> Table:
    csv.field_size_limit(2**31 - 1)  # the default refuses a long document in a cell
    delimiter = _find_delimiter(text)
    head = _head(text, delimiter)
    head = head[first_table_row([cells for _, cells in head]) :]
    first, *below = (cells for _, cells in head)
    header = first if is_header(first, below) else None
    body = head if header is None else head[1:]
    if not body:
        raise InputError(NO_ROWS)
    width, start = _used_width(first, below), body[0][0]
    frame = _read_regular(text, delimiter, start, width, len(body[0][1]))
    if frame is None:
        frame = _read_irregular(text, delimiter, start, width)
    table = spreadsheet_table(frame, header)
    decimal = _file_decimal(table.frame, delimiter)
    return replace(table, decimal=decimal, numbers=_plain_numbers(table.frame, decimal))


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


def _read_regular(
    text: str, delimiter: str, start: int, width: int, first_width: int
) -> pd.DataFrame | None:
    if first_width != width or re.search(re.escape(delimiter) + ' +"', text[:1_000_000]):
        return None
    content = text.encode()
    offset = sum(len(line.encode()) for line in islice(_lines(text), start - 1))
    end = len(content)
    while content[end - 1 : end].isspace() and content[end - 1 : end] != b"\t":
        end -= 1
    names = [str(position) for position in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(content)[offset:],
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if cells.num_rows != content.count(b"\n", offset, end) + 1:
        return None
    return cells.to_pandas().set_axis(numbered(range(start, start + cells.num_rows)))


def _read_irregular(text: str, delimiter: str, start: int, width: int) -> pd.DataFrame:
    records = _records(text, delimiter, start)
    batches = []
    while batch := list(islice(records, _BATCH_CELLS // width + 1)):
        rows = [_fitted(line, cells, width, delimiter) for line, cells in batch]
        frame = pd.DataFrame(rows, index=numbered([line for line, _ in batch]), dtype="str")
        batches.append(frame.mask(frame == ""))
    frame = pd.concat(batches)
    _refuse_open_quotes(text, delimiter, frame)
    return frame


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


def _refuse_open_quotes(text: str, delimiter: str, frame: pd.DataFrame) -> None:
    """A stray quote swallows the rows after it, and can still leave the right number of cells."""
    breaks = sum(frame[column].str.count("\n").fillna(0) for column in frame)
    spans = pd.Series(breaks, dtype=int).loc[lambda count: count > 0]
    lines = list(_lines(text)) if len(spans) else []
    for line, extra in spans.items():
        record = lines[line - 1 : line + extra]
        try:
            list(csv.reader(record, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise InputError(
                f"Line {line} opens a quote that it does not close.\n"
                'Close it; inside a quoted cell, write " as "".'
            ) from None


def _file_decimal(frame: pd.DataFrame, delimiter: str) -> str | None:
    """Other columns tell what 1,234 means where its own does not."""
    cells = as_text(pd.Series(frame.iloc[:HEAD_ROWS, :200].to_numpy().ravel()))
    has_comma = cells.str.fullmatch(r"-?\d+,\d+").any()
    if delimiter != ";" and decimal_mark(cells[cells.str.contains(".", regex=False)]) == ".":
        return "."  # whatever tags such as 3,14 suggest
    return decimal_mark(cells) or ("," if delimiter == ";" and has_comma else None)


def _plain_numbers(frame: pd.DataFrame, decimal: str | None) -> dict[str, np.ndarray]:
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

    with ThreadPoolExecutor() as pool:
        columns = pool.map(cast, [pa.array(frame[name]) for name in frame])
    return {name: values for name, values in zip(frame, columns, strict=True) if values is not None}
