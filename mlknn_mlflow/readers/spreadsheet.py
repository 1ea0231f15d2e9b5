"""The cells of a sheet or a CSV file as a table: with names, and without margins or a total."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mlknn_mlflow.schema.blocks import Cells, as_series
from mlknn_mlflow.schema.cells import as_text, place
from mlknn_mlflow.schema.matching import positional_names
from mlknn_mlflow.schema.numbers import looks_numeric
from mlknn_mlflow.schema.table import Table, column_names, is_empty

_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|合计|合計):?", re.IGNORECASE)
_MOST_BLANK_ROWS_BELOW_TOTAL = 8


def named_table(
    columns: Sequence[Cells],
    index: pd.Index,
    header: Sequence[str] | None,
    keeps_margins: bool = False,
) -> Table:
    """Name the columns, and drop the empty ones that have no name."""
    kept = list(range(len(columns))) if keeps_margins else inside_margins(columns, header)
    names = column_names(header[at] for at in kept) if header else positional_names(len(kept))
    dense = dict(zip(names, (columns[at] for at in kept), strict=True))
    return Table(names, dense, index, named=bool(header), lacks_header=not header)


def inside_margins(columns: Sequence[Cells], header: Sequence[str] | None) -> list[int]:
    """Find the columns that are not empty margins.

    Without a header, only the empty columns at either end are margins.
    """

    def is_filled(at: int) -> bool:
        return not is_empty(as_series(columns[at]))

    if header:
        return [at for at, title in enumerate(header) if title.strip() or is_filled(at)]
    first = next(filter(is_filled, range(len(columns))), None)
    if first is None:
        return []
    return list(range(first, next(filter(is_filled, reversed(range(len(columns))))) + 1))


def without_total(table: Table) -> Table:
    total = _total_row(table)
    if total is None:
        return table
    note = f"Skipped {place(table.index, total)}, which holds totals."
    return replace(table.with_rows(np.arange(len(table)) < total), notes=(*table.notes, note))


def _total_row(table: Table) -> int | None:
    """Find a last row that starts with a word such as Total, which no other row has there.

    The rest of that row must be numbers.
    """
    lowest = max(2, len(table) - 1 - _MOST_BLANK_ROWS_BELOW_TOTAL)
    for row in range(len(table) - 1, lowest - 1, -1):
        texts = (
            (name, as_text(table.column(name).iloc[row : row + 1]).iloc[0]) for name in table.names
        )
        filled = ((name, text) for name, text in texts if isinstance(text, str))
        name, word = next(filled, (None, ""))
        if name is None:
            continue
        if not _TOTAL.fullmatch(word):
            return None
        rest = pd.Series([text for _, text in filled], dtype="str")
        is_unique = not as_text(table.column(name).iloc[:row]).eq(word).any()
        return row if len(rest) and looks_numeric(rest).all() and is_unique else None
    return None
