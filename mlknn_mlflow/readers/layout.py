"""How a CSV file or a sheet is laid out: its delimiter, where the table starts, and its header."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import islice, pairwise
from typing import Any

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers.options import Reading
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.cells import MISSING_MARKS_AMONG_VALUES
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.schema.table import NO_ROWS

ONE_COLUMN = "\x1f"
"""No text contains this delimiter, so each line becomes one cell."""
_DELIMITERS = "\t;,|"
_HEAD_BYTES = 1 << 20
_HEAD_CELLS = 50_000
_FEWEST_LINES = 5

Record = tuple[int, list[str]]
"""The line on which a row starts, and the row's cells."""

HEAD_ROWS = 100
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_VALUE = re.compile(rf"{_NUMBER.pattern}|[-+−($€£¥₹]*\d[\d\s.,:/T'’+-]*[%€$)Z]?")
"""This matches numbers, also with signs or units around them, and dates."""
_MARK_OF_DATA = re.compile(r"\||^[\[{<]|\s\w+[.!]$")
_SENTENCE = re.compile(r"(\S+\s+){5,}\S*[^?:\s]")

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str] | None
    width: int
    start: int
    """The number of the first line after the title and the header."""


def find_layout(block: bytes, reading: Reading) -> Layout:
    start = _first_lines(block)
    heads = {mark: _head(start, mark) for mark in (*_DELIMITERS, ONE_COLUMN)}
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
    """Take the start of the file, but enough lines to judge by even if they are very long."""
    end = block.find(b"\n", _HEAD_BYTES)
    if end < 0:
        return block.decode()
    lines = islice(re.finditer(b"\n", block), _FEWEST_LINES)
    return block[: max(end, *(line.start() for line in lines))].decode()


def _head(text: str, delimiter: str) -> list[Record]:
    """Parse the first rows. If they are very wide, a few of them are evidence enough."""
    head, n_cells = [], 0
    for record in islice(_records(text, delimiter), HEAD_ROWS):
        head.append(record)
        n_cells += len(record[1])
        if n_cells > _HEAD_CELLS and len(head) >= _FEWEST_LINES:
            break
    return head


@cache
def _csv() -> Any:
    """Load a private copy of the csv module, so that its limit on a cell's length can be raised."""
    spec: Any = find_spec("_csv")
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2**31 - 1)
    return parser


def _records(text: str, delimiter: str) -> Iterator[Record]:
    """Parse the first lines with the csv module, because Arrow refuses ragged title rows."""
    lines = (match.group() for match in re.finditer(r".*\n|.+", text))
    reader, line = _csv().reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        is_blank = len(cells) <= 1 and not "".join(cells).strip()
        if not is_blank and not (line == 1 and re.match(r'"?sep=."?\n', text)):
            yield line, cells
        line = reader.line_num + 1


def _fit(delimiter: str, rows: list[list[str]]) -> tuple[float, bool]:
    """Return the share of the rows that this delimiter splits into the same number of cells."""
    width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
    # Decimal commas and lists of tags can also split the rows evenly, but not the header.
    first = next((row for row in rows if len(row) > 1), [])
    return (count / len(rows), len(first) == width) if width > 1 else (0, delimiter == ONE_COLUMN)


def _by_schema(rows: dict[str, list[list[str]]], schema: Schema) -> str | None:
    """Choose the delimiter that reveals the model's columns, or else that of the training file."""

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
    """Count the columns, without trailing delimiters that only the first row has."""
    width = len(first)
    while below and not first[width - 1].strip() and all(len(row) < width for row in below):
        width -= 1
    return width


def locate_table(rows: Sequence[Row], reading: Reading) -> tuple[int, bool]:
    """Find the first row of the table, and tell whether it is a header."""
    rows = [[cell.strip() for cell in row] for row in rows]
    if reading.schema and reading.header is not False:
        for position, row in enumerate(rows):
            # A table with one column cannot have a title.
            is_below_data = position > 0 and len(row) == 1
            named = features_named(row, reading.schema)
            if named > len(reading.schema.features) / 2 and not is_below_data:
                return position, True
    first = _first_row_below_title(rows)
    if reading.header is not None:
        has_header = reading.header
    elif reading.schema:
        has_header = _cannot_be_data(rows[first], reading.schema)
    else:
        has_header = _is_header(rows[first], rows[first + 1 :], reading.columns)
    # Without a header, what looked like a title may be a row with missing values.
    if not has_header:
        first = next(position for position, row in enumerate(rows) if len(row) == len(rows[first]))
    return first, has_header


def features_named(row: Row, schema: Schema) -> int:
    return len(set(map(name_key, row)).intersection(map(name_key, schema.feature_names)))


def _cannot_be_data(row: Row, schema: Schema) -> bool:
    """Tell whether the row must be a header, judging only by the schema."""
    if not schema.named and not schema.delimiter and _numbers_the_columns(row):
        return True  # pandas writes this header when it saves an array without column names.
    if any(map(_VALUE.fullmatch, row)):
        return False
    words = sum(map(_is_word, row))
    room_for_words = len(row) - sum(column.kind == "number" for column in schema.features)
    return schema.named or words > max(room_for_words, 0)


def _first_row_below_title(rows: Sequence[Row]) -> int:
    """Return the first row after any title. A title fills fewer columns than the table."""
    filled = [{i for i, cell in enumerate(row) if cell} for row in rows]
    counts = [len(columns) for columns in filled if columns]
    if not rows:
        raise InputError(NO_ROWS)
    if not counts:
        return 0
    width = sorted(counts)[len(counts) * 3 // 4]
    candidates = [
        position
        for position, columns in enumerate(filled)
        # A saved index has no name in the header.
        if columns and len(columns | {0}) > width / 2
    ]
    for first, second in pairwise(candidates):
        is_shorter = max(filled[first]) < max(filled[second])
        if not is_shorter or not _could_be_names(rows[second], rows[second + 1 :]):
            return first
    return candidates[-1]


def _could_be_names(row: Row, below: Sequence[Row]) -> bool:
    if not below or any(map(_VALUE.fullmatch, row)):
        return False
    return not any(_belongs(cell, others) for cell, others in _columns(row, below))


def _is_header(row: Row, below: Sequence[Row], asked_for: Sequence[str]) -> bool:
    if any(fnmatchcase(name_key(cell), name_key(name)) for name in asked_for for cell in row):
        return True
    columns = _columns(row, below)
    words = [(cell, others) for cell, others in columns if _is_word(cell)]
    if _numbers_the_columns(row) or any(_are_values(others) for _, others in words):
        return True
    if any(_belongs(cell, others) for cell, others in words):
        return False
    numbers = [(cell, others) for cell, others in columns if _NUMBER.fullmatch(cell)]
    if not numbers:
        return bool(words)
    # Numbers count as names only if they run up or down, like years, beside real names.
    steps = pairwise(float(cell.replace(",", ".")) for cell, _ in numbers)
    is_series = {(b > a) - (b < a) for a, b in steps} in ({1}, {-1})
    return bool(words) and is_series and not all(cell in others for cell, others in numbers)


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Pair each cell of the row with the cells below it, skipping repeats of the header."""
    below = [later for later in below if later != row]
    return [(cell, [later[i] for later in below if i < len(later)]) for i, cell in enumerate(row)]


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_MARKS_AMONG_VALUES and not _VALUE.fullmatch(cell)


def _are_values(cells: list[str]) -> bool:
    values = sum(_VALUE.fullmatch(cell) is not None for cell in cells)
    return values > 9 * sum(map(_is_word, cells))


def _belongs(cell: str, others: list[str]) -> bool:
    """Tell whether a word is a value like the cells below it, and not their name."""
    if not _is_word(cell):
        return False
    if any(not set(cell.split("|")).isdisjoint(other.split("|")) for other in others):
        return True
    return any(
        looks(cell) and any(map(looks, others))
        for looks in (_MARK_OF_DATA.search, _SENTENCE.fullmatch)
    )


def _numbers_the_columns(row: Row) -> bool:
    numbers = [cell for cell in row if _NUMBER.fullmatch(cell)]
    counts_up = numbers == [str(position) for position in range(len(numbers))]
    return counts_up and (len(numbers) > 2 or len(numbers) == len(row))
