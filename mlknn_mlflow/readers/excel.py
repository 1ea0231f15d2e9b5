"""Read Excel and OpenDocument workbooks."""

from dataclasses import replace
from io import BytesIO

import pandas as pd

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers.layout import HEAD_ROWS, locate_table
from mlknn_mlflow.readers.options import Reading
from mlknn_mlflow.readers.spreadsheet import inside_margins, named_table, without_total
from mlknn_mlflow.schema.blocks import cells_of
from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.table import NO_ROWS, Table, numbered


def read_excel(content: bytes, reading: Reading) -> Table:
    """Read the first visible sheet that holds a table. A cover sheet has at most one column."""
    from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum

    try:
        with pd.ExcelFile(BytesIO(content), engine="calamine") as file:
            visible = [
                sheet.name
                for sheet in file.book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
                and sheet.typ == SheetTypeEnum.WorkSheet
            ]
            sheets = pd.read_excel(
                file, visible, header=None, dtype=object, keep_default_na=False, na_values=[""]
            )
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook ({error}).\nSave it again as .xlsx.") from None
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    if not filled:
        raise InputError(NO_ROWS)
    name = max(filled, key=lambda name: min(*filled[name].shape, 2))
    table = _sheet_table(filled[name], reading)
    if len(filled) > 1:
        return replace(table, notes=(*table.notes, f"Read only the sheet {name!r}."))
    return table


def _sheet_table(grid: pd.DataFrame, reading: Reading) -> Table:
    grid = grid.set_axis(numbered(range(1, len(grid) + 1), "row"))
    grid = grid.iloc[:, inside_margins([cells_of(values) for _, values in grid.items()], None)]
    rows = [as_text(row, marks=()).fillna("").tolist() for _, row in grid[:HEAD_ROWS].iterrows()]
    first, has_header = locate_table(rows, reading)
    body = grid.iloc[first + has_header :]
    columns = [cells_of(values) for _, values in body.items()]
    table = named_table(columns, body.index, rows[first] if has_header else None)
    table = table if reading.to_predict else without_total(table)
    filled = (values for values in map(table.column, table.names) if not values.hasnans)
    return table.with_columns({str(each.name): cells_of(each.infer_objects()) for each in filled})
