"""Excel and OpenDocument workbooks."""

from dataclasses import replace
from io import BytesIO

import pandas as pd

from mlknn_mlflow.data.readers.spreadsheet import (
    HEAD_ROWS,
    file_decimal,
    first_table_row,
    is_header,
    spreadsheet_table,
)
from mlknn_mlflow.data.table import Table, numbered
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import as_text


def read_excel(content: bytes) -> Table:
    """The first sheet that holds a table; a cover sheet has one column or none."""
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            BytesIO(content),
            sheet_name=None,
            header=None,
            dtype=object,
            engine="calamine",
            keep_default_na=False,
            na_values=[""],
        )
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook ({error}).\nSave it again as .xlsx.") from None
    name = max(sheets, key=lambda name: min(*sheets[name].shape, 2))
    table = _sheet_table(sheets[name])
    if sum(not sheet.empty for sheet in sheets.values()) > 1:
        return replace(table, notes=(*table.notes, f"Read only the sheet {name!r}."))
    return table


def _sheet_table(grid: pd.DataFrame) -> Table:
    grid = grid.set_axis(numbered(range(1, len(grid) + 1), "row"))
    grid = grid.dropna(axis=1, how="all")
    rows = [as_text(row, gaps=()).fillna("").tolist() for _, row in grid[:HEAD_ROWS].iterrows()]
    first = first_table_row(rows)
    header = rows[first] if is_header(rows[first], rows[first + 1 :]) else None
    table = spreadsheet_table(grid.iloc[first + (header is not None) :].infer_objects(), header)
    return replace(table, decimal=file_decimal(table.frame))
