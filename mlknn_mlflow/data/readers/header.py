"""Where a spreadsheet's table starts, and whether it has a header."""

import re
from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from mlknn_mlflow.data.table import NO_ROWS, Table, column_names, is_blank, positional_names
from mlknn_mlflow.errors import InputError

HEAD_ROWS = 100
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")

Row = Sequence[str]


def first_table_row(rows: Sequence[Row]) -> int:
    """The first row after any title: a title fills fewer columns than the table does."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    counts = [len(columns) for columns in filled if columns]
    if not counts:
        raise InputError(NO_ROWS)
    width = sorted(counts)[len(counts) * 3 // 4]
    candidates = [
        position
        for position, columns in enumerate(filled)
        # A saved index has no name in the header.
        if columns and len(columns | {0}) > width / 2
    ]
    for first, second in pairwise(candidates):
        fuller = len(filled[second] | {0}) > len(filled[first] | {0})
        if not fuller or not _could_be_names(rows[second], rows[second + 1 :]):
            return first
    return candidates[-1]


def _could_be_names(row: Row, below: Sequence[Row]) -> bool:
    return bool(below) and not any(_NUMBER.fullmatch(cell.strip()) for cell in row)


def is_header(row: Row, below: Sequence[Row]) -> bool:
    """Numbers are names only where they count up, as positions, years and wavelengths do."""
    cells = [cell.strip() for cell in row]
    numbers = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
    if len(numbers) <= sum(map(bool, cells)) / 2 or cells[:3] == ["0", "1", "2"]:
        return True
    recurs = any(
        cell and not _NUMBER.fullmatch(cell) and cell == other.strip()
        for later in below
        for cell, other in zip(cells, later, strict=False)
    )
    steps = {(b > a) - (b < a) for a, b in pairwise(numbers)}
    return bool(below) and not recurs and steps in ({1}, {-1})


def spreadsheet_table(frame: pd.DataFrame, header: Row | None) -> Table:
    """Name the columns, and drop the empty margins that spreadsheets leave."""
    titles = [*(header or ()), *[""] * frame.shape[1]][: frame.shape[1]]
    kept = [
        position
        for position, title in enumerate(titles)
        if title.strip()
        or not is_blank(frame.iloc[:1, position]).all()
        or not is_blank(frame.iloc[:, position]).all()
    ]
    if header is None:
        names = positional_names(len(kept))
        notes = ("The first row holds numbers, so it is data; the columns are named x0, x1, …",)
        return Table(names, frame.iloc[:, kept].set_axis(names, axis=1), named=False, notes=notes)
    names = column_names(titles[position] for position in kept)
    return Table(names, frame.iloc[:, kept].set_axis(names, axis=1))
