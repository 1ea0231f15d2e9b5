"""The table within a sheet or a CSV file: below the title, above the total, with its header."""

import re
from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from mlknn_mlflow.data.table import NO_ROWS, Table, column_names, is_empty, positional_names
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import GAPS_AMONG_VALUES, as_text, place
from mlknn_mlflow.schema.numbers import decimal_mark, looks_numeric

HEAD_ROWS = 100
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|合计|合計):?", re.IGNORECASE)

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
        is_shorter = max(filled[first]) < max(filled[second])
        if not is_shorter or not _could_be_names(rows[second], rows[second + 1 :]):
            return first
    return candidates[-1]


def _could_be_names(row: Row, below: Sequence[Row]) -> bool:
    return bool(below) and not any(map(_is_number, row)) and not _recurs(row, below)


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _words_over(row: Row, below: Sequence[Row]) -> list[tuple[str, str]]:
    """Each word of the row, paired with each cell under it."""
    words = [(i, cell.strip()) for i, cell in enumerate(row) if not _is_number(cell)]
    return [
        (word, later[i].strip())
        for i, word in words
        if word.lower() not in GAPS_AMONG_VALUES
        for later in below
        if i < len(later) and later != row
    ]


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    return any(word == cell for word, cell in _words_over(row, below))


def is_header(row: Row, below: Sequence[Row]) -> bool:
    """Numbers are names only where they count up, as years do, or stand beside real names."""
    cells = [cell.strip() for cell in row]
    numbers = [float(cell.replace(",", ".")) for cell in cells if _is_number(cell)]
    if len(numbers) <= sum(map(bool, cells)) / 2 or cells[:3] == ["0", "1", "2"]:
        return True
    under_words = [cell for _, cell in _words_over(row, below)]
    if under_words and all(map(_is_number, under_words)):
        return True
    steps = {(b > a) - (b < a) for a, b in pairwise(numbers)}
    return bool(below) and not _recurs(row, below) and steps in ({1}, {-1})


def spreadsheet_table(frame: pd.DataFrame, header: Row | None) -> Table:
    """Name the columns, and drop the empty margins and the total that spreadsheets leave."""
    notes = []
    titles = [*(header or ()), *[""] * frame.shape[1]][: frame.shape[1]]
    kept = [i for i, title in enumerate(titles) if title.strip() or not is_empty(frame.iloc[:, i])]
    names = column_names(titles[i] for i in kept) if header else positional_names(len(kept))
    if not header:
        notes.append("The first row holds numbers, so it is data; the columns are named x0, x1, …")
    frame = frame.iloc[:, kept].set_axis(names, axis=1)
    if (total := _total_row(frame)) is not None:
        notes.append(f"Skipped {place(frame.index, total)}, which holds totals.")
        frame = frame.iloc[:total]
    return Table(names, frame, named=bool(header), notes=tuple(notes))


def _total_row(frame: pd.DataFrame) -> int | None:
    """The last row, if it is a word such as Total that no other row has, and then numbers."""
    for position in range(len(frame) - 1, max(1, len(frame) - 10), -1):
        cells = as_text(frame.iloc[position]).reset_index(drop=True).dropna()
        if len(cells) == 0:
            continue
        word, rest = cells.iloc[0], cells.iloc[1:]
        if not (_TOTAL.fullmatch(word) and len(rest) and looks_numeric(rest).all()):
            return None
        return None if as_text(frame.iloc[:position, cells.index[0]]).eq(word).any() else position
    return None


def file_decimal(frame: pd.DataFrame, semicolons: bool = False) -> str | None:
    """Other columns tell what 1,234 means where its own does not."""
    head = frame.iloc[:HEAD_ROWS, :200].to_numpy(dtype=object).ravel()
    cells = as_text(pd.Series([cell for cell in head if isinstance(cell, str)], dtype="str"))
    with_point = cells[cells.str.contains(".", regex=False)]
    if not semicolons and decimal_mark(with_point) == ".":
        return "."  # whatever tags such as 3,14 suggest
    commas = semicolons and cells.str.fullmatch(r"-?\d+,\d+").any()
    return decimal_mark(cells) or ("," if commas else None)
