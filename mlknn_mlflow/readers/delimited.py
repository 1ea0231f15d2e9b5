"""Read CSV and TSV files of any size. Every cell stays text, so that 007 keeps its zeros."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers.layout import ONE_COLUMN, Layout, find_layout
from mlknn_mlflow.readers.options import Reading
from mlknn_mlflow.readers.spreadsheet import named_table, without_total
from mlknn_mlflow.schema.table import NO_ROWS, NoRowsError, Table, numbered
from mlknn_mlflow.threads import one_ahead, thread_count

# Arrow makes one array for each column of each block, so wide files need large blocks.
_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 1 << 21, 1 << 10

Part = tuple[pa.Table, np.ndarray]
"""The cells of some rows, and the line on which each row starts."""

_LONGEST_CELL = 1 << 26
_QUOTED = re.compile(rb'("(?:[^"]++|"")*+") *')


def read_delimited(blocks: Iterator[bytes], reading: Reading) -> Table:
    layout, parts = _open(blocks, reading)
    cells, lines = zip(*parts, strict=True)
    # Without a header, a later file's empty columns still count towards the positions.
    keeps_margins = bool(reading.schema and not layout.header)
    table = _table(pa.concat_tables(cells), np.concatenate(lines), layout, keeps_margins)
    return table if reading.to_predict else without_total(table)


def delimited_parts(blocks: Iterator[bytes], reading: Reading) -> Iterator[Table]:
    """Yield the rows to predict, one block at a time."""
    layout, parts = _open(blocks, reading)
    return (_table(*part, layout, keeps_margins=True) for part in parts)


def _open(blocks: Iterator[bytes], reading: Reading) -> tuple[Layout, Iterator[Part]]:
    first = next(blocks, b"")
    layout = find_layout(first, reading)
    body = first.split(b"\n", layout.start - 1)[-1]
    return layout, _parts(chain([body], one_ahead(blocks)), layout)


def _table(cells: pa.Table, lines: np.ndarray, layout: Layout, keeps_margins: bool) -> Table:
    table = named_table(cells.columns, numbered(lines), layout.header, keeps_margins)
    return replace(table, delimiter=layout.delimiter)


def _parts(blocks: Iterator[bytes], layout: Layout) -> Iterator[Part]:
    """Yield the rows of each block.

    Blank lines are skipped. In a file with one column they are missing values, except at its end.
    """
    line, held, has_rows = layout.start, b"", False
    for block in blocks:
        try:
            text = with_tidy_quotes(held + block, blocks, layout)
        except OpenQuoteError as error:
            raise InputError(
                f"Line {line + error.offset} opens a quote that it does not close.\n"
                'Close it; inside a quoted cell, write " as "".'
            ) from None
        held = b""
        if text.endswith(b"\n\n") or text == b"\n":
            end = len(text.rstrip(b"\n")) + bool(text.strip(b"\n"))
            text, held = text[:end], text[end:]
        if text:
            cells, lines, line = _read_lines(text, line, layout)
            if len(lines):
                has_rows = True
                yield cells, lines
    if not has_rows:
        advice = "\nIf its one line is data, give --header no." if layout.header else ""
        raise NoRowsError(NO_ROWS + advice)


def _read_lines(text: bytes, line: int, layout: Layout) -> tuple[pa.Table, np.ndarray, int]:
    """Parse a block, and also return the number of the line that follows it."""
    block_size = max(_BLOCK_BYTES, min(_BLOCK_BYTES_PER_COLUMN * layout.width, len(text) + 1))
    try:
        cells = _parse(text, layout, block_size)
    except pa.ArrowInvalid:
        text = _with_even_rows(text, line, layout)
        cells = _parse(text, layout, block_size=len(text) + 1)
    lines = np.arange(line, line + len(cells) + 1)
    if b"\r" in text:
        lines[1:] += np.cumsum([row.count(b"\r") for row in text.split(b"\n")[:-1]])
        columns = [pc.replace_substring(column, "\r", "\n") for column in cells.columns]
        cells = pa.table(columns, cells.column_names)
    lines, next_line = lines[:-1], int(lines[-1])
    if layout.delimiter != ONE_COLUMN and all(each.null_count for each in cells.itercolumns()):
        filled = np.array([bool(row) for row in text.split(b"\n")[:-1]])
        cells, lines = (cells, lines) if filled.all() else (cells.filter(filled), lines[filled])
    return cells, lines, next_line


def _parse(text: bytes, layout: Layout, block_size: int) -> pa.Table:
    names = [str(position) for position in range(layout.width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(
            use_threads=thread_count() > 1, block_size=block_size, column_names=names
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter, newlines_in_values=b"\r" in text, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _with_even_rows(text: bytes, line: int, layout: Layout) -> bytes:
    """Remove lines of spaces and trailing delimiters, and refuse other rows of a wrong length."""
    delimiter, width = layout.delimiter.encode(), layout.width
    quoted = re.compile(rb'(?<![^%b])"(?:[^"]++|"")*+"' % delimiter)
    rows = text.split(b"\n")
    for position, row in enumerate(rows):
        count = (quoted.sub(b"", row) if b'"' in row else row).count(delimiter) + 1
        if count != width:
            head, *surplus = row.rsplit(delimiter, max(count - width, 0))
            if not row.strip(delimiter + b" \t"):
                rows[position] = b""
            elif surplus and not b"".join(surplus).strip():
                rows[position] = head
            else:
                raise InputError(
                    f"Line {line} has {count} cells, but the "
                    f"{'header' if layout.header else 'first row'} has {width}: "
                    f"{row.decode()[:60]!r}\nComplete or remove the line, and put quotes around "
                    f"any cell that holds {layout.delimiter!r}."
                )
        line += 1 + row.count(b"\r")
    return b"\n".join(rows)


class OpenQuoteError(Exception):
    """A quote is never closed. `offset` counts the block's lines before the one that opens it."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


def with_tidy_quotes(text: bytes, following: Iterator[bytes], layout: Layout) -> bytes:
    """Repair the quotes of a block. A cell that is open at its end takes more from `following`."""
    ends = layout.delimiter.encode() + b"\n"
    regular = re.compile(
        rb'(?:[^"]++|(?<![^%b])"(?:[^"\n]++|"")*+"(?![^%b]))*+' % (ends, ends)
    ).match
    pieces, done, at = [], 0, 0
    while (at := text.find(b'"', at)) >= 0 and (at := _end(regular(text, at))) < len(text):
        start = at
        while start and text[start - 1] == ord(" "):
            start -= 1
        if start and text[start - 1] not in ends:  # The quote is inside a cell, as in 12" pizza.
            at += 1
            continue
        while not (cell := _QUOTED.match(text, at)) and len(text) - at < _LONGEST_CELL:
            if not (block := next(following, b"")):
                break
            text += block
        if cell and (b"\n" not in cell[1] or _is_one_cell(text, cell, layout)):
            written, end = cell[1].replace(b"\n", b"\r"), cell.end()
            end = end if text[end] in ends else cell.end(1)
        elif layout.delimiter in ("\t", ONE_COLUMN):  # Such files often do not use quoting at all.
            end = _end(re.compile(b"[^%b]*" % ends).match(text, at))
            written = b'"' + text[at:end].replace(b'"', b'""') + b'"'
        else:
            raise OpenQuoteError(text.count(b"\n", 0, at))
        pieces += [text[done:start], written]
        done = at = end
    return b"".join([*pieces, text[done:]]) if pieces else text


def _end(match: re.Match[bytes] | None) -> int:
    assert match is not None  # These patterns also match the empty text.
    return match.end()


def _is_one_cell(text: bytes, cell: re.Match[bytes], layout: Layout) -> bool:
    """Tell a quoted cell of several lines from several rows between two stray quotes."""
    delimiter = layout.delimiter.encode()
    if text[cell.end()] not in delimiter + b"\n":
        return False
    rows = text[text.rfind(b"\n", 0, cell.start()) + 1 : text.index(b"\n", cell.end())]
    lines = rows.split(b"\n")
    if layout.width == 1 or any(line.count(delimiter) != layout.width - 1 for line in lines):
        return True
    # Prose can also have one comma on each line, but it has a space after the comma.
    return delimiter != b"\t" and (len(lines) < 4 or delimiter + b" " in rows)
