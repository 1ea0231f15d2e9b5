"""CSV with its quotes put in order, so that each row is one line that Arrow reads as it is meant.

Line breaks within a cell become \\r, which the decoded text is free of.
"""

import re
from collections.abc import Iterator

from mlknn_mlflow.data.readers.layout import ONE_COLUMN, Layout

_LONGEST_CELL = 1 << 26
_QUOTED = re.compile(rb'("(?:[^"]++|"")*+") *')


class OpenQuoteError(Exception):
    """`offset` counts the lines of the block before the one that opens the quote."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


def with_tidy_quotes(text: bytes, following: Iterator[bytes], layout: Layout) -> bytes:
    """A cell that is still open at the end of `text` takes further blocks from `following`."""
    ends = layout.delimiter.encode() + b"\n"
    regular = re.compile(
        rb'(?:[^"]++|(?<![^%b])"(?:[^"\n]++|"")*+"(?![^%b]))*+' % (ends, ends)
    ).match
    pieces, done, at = [], 0, 0
    while (at := text.find(b'"', at)) >= 0 and (at := _end(regular(text, at))) < len(text):
        start = at
        while start and text[start - 1] == ord(" "):
            start -= 1
        if start and text[start - 1] not in ends:  # within a cell, as in 12"
            at += 1
            continue
        while not (cell := _QUOTED.match(text, at)) and len(text) - at < _LONGEST_CELL:
            if not (block := next(following, b"")):
                break
            text += block
        if cell and (b"\n" not in cell[1] or _is_one_cell(text, cell, layout)):
            written, end = cell[1].replace(b"\n", b"\r"), cell.end()
            end = end if text[end] in ends else cell.end(1)
        elif layout.delimiter in ("\t", ONE_COLUMN):  # such files often have no quoting at all
            end = _end(re.compile(b"[^%b]*" % ends).match(text, at))
            written = b'"' + text[at:end].replace(b'"', b'""') + b'"'
        else:
            raise OpenQuoteError(text.count(b"\n", 0, at))
        pieces += [text[done:start], written]
        done = at = end
    return b"".join([*pieces, text[done:]]) if pieces else text


def _end(match: re.Match[bytes] | None) -> int:
    assert match is not None  # these patterns also match nothing
    return match.end()


def _is_one_cell(text: bytes, cell: re.Match[bytes], layout: Layout) -> bool:
    """Tell a quoted cell of several lines from rows that lie between two stray quotes."""
    delimiter = layout.delimiter.encode()
    if text[cell.end()] not in delimiter + b"\n":
        return False
    rows = text[text.rfind(b"\n", 0, cell.start()) + 1 : text.index(b"\n", cell.end())]
    lines = rows.split(b"\n")
    if layout.width == 1 or any(line.count(delimiter) != layout.width - 1 for line in lines):
        return True
    # Prose can have one comma on each of its lines, but puts a space after it.
    return delimiter != b"\t" and (len(lines) < 4 or delimiter + b" " in rows)
