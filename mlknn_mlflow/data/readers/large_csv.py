"""A short cut for large, regular CSV files: pandas parses the numbers on all cores.

pandas pads short rows and cannot name a faulty line, so any doubt sends the file the long way.
"""

import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlknn_mlflow.data.readers.delimited import (
    Layout,
    find_layout,
    plain_numbers,
    read_rows_as_text,
)
from mlknn_mlflow.data.readers.spreadsheet import file_decimal, spreadsheet_table
from mlknn_mlflow.data.table import Table, numbered
from mlknn_mlflow.errors import InputError

_GAPS = ["", "?", "NA", "N/A", "NaN", "nan", "null"]
_EXACT_DIGITS = 15
_PART_BYTES = 1 << 25
_PIECES = 128


class _Form(NamedTuple):
    """What the first lines say about the rest."""

    layout: Layout
    decimal: str | None
    numbers: list[int]

    @classmethod
    def of(cls, head: str) -> "_Form | None":
        try:
            layout = find_layout(head)
            sample = read_rows_as_text(head, layout)
            table = spreadsheet_table(sample, layout.header)
            decimal = file_decimal(table.frame, semicolons=layout.delimiter == ";")
            return cls(layout, decimal, _number_columns(sample, decimal))
        except ValueError:
            return None


def read_large_csv(path: Path, head: str) -> Table | None:
    """`head` is the first lines, which decide the layout and which columns are numbers."""
    form = _Form.of(head)
    return _read(path, form) if form else None


def large_csv_parts(file: BufferedReader, head: str) -> Iterator[Table | None]:
    """Stretches of lines, each read under the file's header. None ends them, in case of doubt."""
    form = _Form.of(head)
    if form is None:
        yield None
        return
    top = b"".join(file.readline() for _ in range(form.layout.start - 1))
    with tempfile.TemporaryDirectory() as folder:
        scratch, passed = Path(folder, "part.csv"), 0  # pandas uses all cores only on a file
        while file.peek(1):
            count = _copy_lines(file, top, scratch)
            part = None
            with suppress(InputError):  # such as a part of nothing but blank lines
                part = _read(scratch, form)
            if part is None or (len(part) != count and file.peek(1)):
                yield None
                return
            yield replace(part, frame=part.frame.set_axis(numbered(part.frame.index + passed)))
            passed += count


def _read(path: Path, form: _Form) -> Table | None:
    layout = form.layout
    try:
        frame = _parse(path, *form)
    except ValueError:
        return None
    if not isinstance(frame.index, pd.RangeIndex):  # pandas took surplus cells for an index
        return None
    frame = frame.iloc[: len(frame) - _blank_lines_at_end(path)]
    if not _is_regular(path, frame, layout):
        return None
    frame.index = numbered(range(layout.start, layout.start + len(frame)))
    return replace(spreadsheet_table(frame, layout.header), decimal=form.decimal)


def _copy_lines(file: BufferedReader, top: bytes, scratch: Path) -> int:
    """Write a part's worth of lines under `top`, and count them."""
    count = 0
    with scratch.open("wb") as part:
        part.write(top)
        for _ in range(_PIECES):  # small enough to stay in the processor's cache
            lines = file.read(_PART_BYTES // _PIECES) + file.readline()
            part.write(lines)
            count += _count(lines, "\n")
    return count


def _count(content: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(character)))


def _number_columns(sample: pd.DataFrame, decimal: str | None) -> list[int]:
    """Without empty columns, and without ids too long for a float."""
    return [
        position
        for position, values in plain_numbers(sample, decimal).items()
        if np.fmax.reduce(np.abs(values)) < 10**_EXACT_DIGITS
    ]


def _parse(path: Path, layout: Layout, decimal: str | None, numbers: list[int]) -> pd.DataFrame:
    """Naming the numbers' type would slow pandas down, so it is checked afterwards."""
    texts = set(range(layout.width)) - set(numbers)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            path.absolute(),
            sep=layout.delimiter,
            decimal=decimal or ".",
            skiprows=layout.start - 1,
            header=None,
            names=range(layout.width),
            dtype=dict.fromkeys(texts, "str") or None,
            na_values=dict.fromkeys(numbers, _GAPS) | {position: [""] for position in texts},
            keep_default_na=False,
            skip_blank_lines=False,
        )
    if any(dtype.kind not in "if" for dtype in frame.dtypes[numbers]):
        raise ValueError("a column of numbers holds something else")
    return frame


def _blank_lines_at_end(path: Path) -> int:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1024))
        end = file.read()
    return max(0, end.count(b"\n", len(end.rstrip(b"\r\n"))) - 1)


def _is_regular(path: Path, frame: pd.DataFrame, layout: Layout) -> bool:
    """Whether each row is one line with all its cells."""
    texts = [frame[position] for position in frame.select_dtypes("str")]
    if any(cells.str.contains('[\\r\\n]|^ +"').any() for cells in texts):
        return False
    if not frame.iloc[:, -1].hasnans:  # a short row would have left a gap there
        return True
    quoted = sum(cells.str.count(re.escape(layout.delimiter)).sum() for cells in texts)
    return _count_delimiters(path, layout) == quoted + len(frame) * (layout.width - 1)


def _count_delimiters(path: Path, layout: Layout) -> int:
    count = 0
    with path.open("rb") as file:
        for _ in range(layout.start - 1):
            file.readline()
        while chunk := file.read(1 << 18):
            count += _count(chunk, layout.delimiter)
    return count
