"""How a CSV file is laid out, going by its first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import Any

from mlknn_mlflow.data.readers.headers import HEAD_ROWS, features_named, locate_table
from mlknn_mlflow.data.readers.reading import Reading
from mlknn_mlflow.schema import Schema

ONE_COLUMN = "\x1f"
"""A delimiter that no text holds, so that each line is one cell."""
_DELIMITERS = "\t;,|"
_HEAD_BYTES = 1 << 20
_FEWEST_LINES = 5

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str] | None
    width: int
    start: int
    """The first line after the title and the header."""


def find_layout(block: bytes, reading: Reading) -> Layout:
    heads = {mark: _head(_first_lines(block), mark) for mark in (*_DELIMITERS, ONE_COLUMN)}
    rows = {mark: [cells for _, cells in head] for mark, head in heads.items()}
    delimiter = _by_schema(rows, reading.schema) if reading.schema else None
    delimiter = delimiter or max(
        (*_DELIMITERS, ONE_COLUMN), key=lambda mark: _fit(mark, rows[mark])
    )
    first, has_header = locate_table(rows[delimiter], reading)
    line, cells = heads[delimiter][first]
    width = _used_width(cells, rows[delimiter][first + 1 :])
    if has_header:
        return Layout(delimiter, cells[:width], width, line + 1 + "".join(cells).count("\n"))
    return Layout(delimiter, None, width, 1 if delimiter == ONE_COLUMN else line)


def _first_lines(block: bytes) -> str:
    end = block.find(b"\n", _HEAD_BYTES)
    if end < 0 or block.count(b"\n", 0, end) < _FEWEST_LINES:
        end = len(block)
    return block[:end].decode()


def _head(text: str, delimiter: str) -> list[Record]:
    return list(islice(_records(text, delimiter), HEAD_ROWS))


@cache
def _csv() -> Any:
    """A private instance of the parser, whose limit on a cell's length is ours to raise."""
    spec: Any = find_spec("_csv")
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**31 - 1)
    return parser


def _records(text: str, delimiter: str) -> Iterator[Record]:
    """Title rows are ragged, which Arrow cannot read."""
    lines = (match.group() for match in re.finditer(r".*\n|.+", text))
    reader, line = _csv().reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        is_blank = len(cells) <= 1 and not "".join(cells).strip()
        if not is_blank and not (line == 1 and re.match(r'"?sep=."?\n', text)):
            yield line, cells
        line = reader.line_num + 1


def _fit(delimiter: str, rows: list[list[str]]) -> tuple[float, bool]:
    """The share of the rows that the delimiter cuts into equally many cells."""
    width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
    # Decimal commas and tags also cut the rows evenly, but never the header.
    first = next((row for row in rows if len(row) > 1), [])
    return (count / len(rows), len(first) == width) if width > 1 else (0, delimiter == ONE_COLUMN)


def _by_schema(rows: dict[str, list[list[str]]], schema: Schema) -> str | None:
    """The header decides; without one, the training file does."""

    def header_under(mark: str) -> tuple[int, int]:
        headers = ((features_named(row, schema), len(row)) for row in rows[mark][:20])
        return max(headers, key=lambda header: header[0], default=(0, 0))

    best = max((ONE_COLUMN, *_DELIMITERS), key=header_under)
    if header_under(best)[0]:
        return best
    if schema.delimiter and _fit(schema.delimiter, rows[schema.delimiter]) == (1, True):
        return schema.delimiter
    return ONE_COLUMN if len(schema.features) == 1 and schema.delimiter else None


def _used_width(first: list[str], below: list[list[str]]) -> int:
    """Without the delimiters that trail the first row alone."""
    width = len(first)
    while below and not first[width - 1].strip() and all(len(row) < width for row in below):
        width -= 1
    return width
