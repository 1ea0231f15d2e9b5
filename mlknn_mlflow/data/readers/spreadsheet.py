"""The cells of a sheet or a CSV file as a table: named, and without margins or a total."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from mlknn_mlflow.data.table import Table, column_names, is_empty
from mlknn_mlflow.schema.cells import as_text, place
from mlknn_mlflow.schema.matching import positional_names
from mlknn_mlflow.schema.numbers import looks_numeric

_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|合计|合計):?", re.IGNORECASE)
_NO_HEADER = "The first row is data, so the columns are named x0, x1, … If not, give --header yes."


def without_margins(frame: pd.DataFrame, header: Sequence[str] | None) -> pd.DataFrame:
    """Drop empty columns without a name; without a header, only those at either end."""
    titles = header or [""] * frame.shape[1]
    kept = [i for i, title in enumerate(titles) if title.strip() or not is_empty(frame.iloc[:, i])]
    if kept and not header:
        kept = list(range(kept[0], kept[-1] + 1))
    if not frame.columns.equals(places := pd.RangeIndex(frame.shape[1])):
        frame = frame.set_axis(places, axis=1)
    return frame if len(kept) == len(places) else frame.iloc[:, kept]


def named_table(frame: pd.DataFrame, header: Sequence[str] | None) -> Table:
    """The frame's columns are places in the header. Renames them, as wide frames copy slowly."""
    if header:
        frame.columns = names = column_names(header[position] for position in frame.columns)
        return Table(names, frame)
    frame.columns = names = positional_names(frame.shape[1])
    return Table(names, frame, named=False, notes=(_NO_HEADER,))


def without_total(table: Table) -> Table:
    total = _total_row(table.frame)
    if total is None:
        return table
    note = f"Skipped {place(table.frame.index, total)}, which holds totals."
    return replace(table, frame=table.frame.iloc[:total], notes=(*table.notes, note))


def _total_row(frame: pd.DataFrame) -> int | None:
    """The last row, if it is a word such as Total that no other row has, and then numbers."""
    for position in range(len(frame) - 1, max(1, len(frame) - 10), -1):
        glance = as_text(frame.iloc[:, :1].iloc[position]).dropna()  # a wide row is slow to gather
        if len(glance) and not _TOTAL.fullmatch(glance.iloc[0]):
            return None
        cells = as_text(frame.iloc[position]).reset_index(drop=True).dropna()
        if len(cells) == 0:
            continue
        word, rest = cells.iloc[0], cells.iloc[1:]
        if not (_TOTAL.fullmatch(word) and len(rest) and looks_numeric(rest).all()):
            return None
        return None if as_text(frame.iloc[:position, cells.index[0]]).eq(word).any() else position
    return None
