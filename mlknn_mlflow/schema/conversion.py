"""The one converter of cells, for files, DataFrames and requests.

It never guesses. What it makes of a cell depends only on that cell and on its `Column`. So a row
gets the same answer in any batch, and columns of one kind can be converted together.
"""

import mmap
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import CellError, InputError
from mlknn_mlflow.limits import require_memory
from mlknn_mlflow.schema.blocks import Block, Cells, as_series, cells_of, map_blocks
from mlknn_mlflow.schema.categories import Categories, as_words, to_categories
from mlknn_mlflow.schema.cells import as_arrow
from mlknn_mlflow.schema.columns import Column, Kind, Schema
from mlknn_mlflow.schema.dates import to_dates
from mlknn_mlflow.schema.frames import as_frame, flat_frame, leading_to
from mlknn_mlflow.schema.lists import to_vectors
from mlknn_mlflow.schema.matching import header_of, match_features
from mlknn_mlflow.schema.numbers import to_booleans, to_numbers
from mlknn_mlflow.schema.pictures import to_pictures
from mlknn_mlflow.schema.rows import Matrix, Rows
from mlknn_mlflow.schema.table import Table
from mlknn_mlflow.threads import run_parallel

_CONVERTERS: dict[Kind, Callable[[Column, pd.Series], pd.Series]] = {
    "number": to_numbers,
    "boolean": to_booleans,
    "category": to_categories,
    "text": lambda _, values: as_words(values),
    "date": to_dates,
    "vector": to_vectors,
    "image": to_pictures,
}
_ROWS_PER_COPY = 4096  # So many rows of a matrix stay in the processor's cache.


def convert(column: Column, values: pd.Series) -> pd.Series:
    """Convert raw or already converted cells to the standard form of the column's kind.

    Numbers and booleans become float64, categories and text become `str`, vectors become float64
    arrays, and pictures become `Picture`. Dates become naive datetime64, in UTC if they had a time
    zone. Missing values are NaN, NaT or None.
    """
    converted = _CONVERTERS[column.kind](column, values)
    return converted if converted.name == column.name else converted.rename(column.name)


def as_rows(X: Any, min_rows: int = 0) -> pd.DataFrame | Matrix:
    """Convert a table or a list of texts to a DataFrame, and anything else to a float64 matrix."""
    if (frame := as_frame(X)) is not None:
        return frame
    if (
        isinstance(X, np.ndarray)
        and X.dtype == np.float64
        and X.ndim == 2
        and X.shape[1]
        and len(X) >= min_rows
    ):
        return np.asarray(X)
    # scikit-learn is slow to import, and `describe` does not need it.
    from sklearn.utils import check_array

    matrix = check_array(
        X,
        accept_sparse="csr",
        dtype=np.float64,
        ensure_all_finite=False,
        ensure_min_samples=min_rows,
    )
    if sparse.issparse(matrix):
        matrix = sparse.csr_matrix(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def in_schema_order(X: pd.DataFrame | Matrix, schema: Schema, reader: str) -> pd.DataFrame | Matrix:
    """Select the features in the schema's order. `reader` names the model in error messages."""
    is_frame = isinstance(X, pd.DataFrame)
    if is_frame and X.columns.tolist() != schema.feature_names:
        X = flat_frame(X, leading_to(schema.feature_names))
    elif X.shape[1] == len(schema.features):
        return X
    names = header_of(X.columns) if is_frame else None
    positions = match_features(names, X.shape[1], schema, model=reader)
    return X.iloc[:, positions] if is_frame else X[:, positions]


def convert_rows(X: Any, schema: Schema, reader: str = "the model") -> Rows:
    """Convert whatever a caller passes as rows. `reader` names the model in errors."""
    if isinstance(X, Rows):
        return X
    X = in_schema_order(as_rows(X), schema, reader)
    is_numeric = all(column.is_numeric for column in schema.features)
    if is_numeric and (numbers := _plain_numbers(X)) is not None:
        return Rows.of_numbers(numbers)
    frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
    columns = [cells_of(values) for _, values in frame.items()]
    return _convert_columns(schema.features, columns, frame.index, Path())


def convert_table(table: Table, schema: Schema, label_columns: Collection[str] = ()) -> Rows:
    """Convert the feature columns of a file's table."""
    names = feature_columns(table, schema, label_columns)
    is_sparse = table.matrix is not None and any(name not in table.dense for name in names)
    if is_sparse and all(column.is_numeric for column in schema.features):
        return Rows.of_numbers(_sparse_features(table, schema.features, names))
    require_memory(len(table), len(names), 8, "features")
    return _convert_columns(
        schema.features, list(map(table.cells, names)), table.index, table.folder
    )


def _convert_columns(
    features: Sequence[Column], columns: Sequence[Cells], index: pd.Index, folder: Path
) -> Rows:
    def convert_block(block: Block) -> tuple[list[int], Sequence[Any], list[str | None]]:
        column = features[block.positions[0]]
        if column.kind == "image":
            pictures = to_pictures(column, block.cells.set_axis(index), folder)
            return block.positions, [pictures.reset_index(drop=True)], []
        try:
            return block.positions, *_convert_block(column, block)
        except CellError:
            for position in block.positions:  # Only a single column can name the cell's place.
                convert(features[position], as_series(columns[position], index))
            raise

    converted: dict[int, Any] = {}
    levels: list[str | None] = []
    notations = [_notation(column) for column in features]
    for positions, parts, new_levels in map_blocks(convert_block, columns, notations):
        converted.update(
            zip(positions, np.add(parts, len(levels)) if new_levels else parts, strict=True)
        )
        levels += new_levels
    by_storage = defaultdict(list)
    for position, column in enumerate(features):
        by_storage[column.storage].append(converted[position])
    categories = Categories.none(len(index))
    if by_storage["categories"]:
        categories = Categories.of(np.array(by_storage["categories"]), levels)
    return Rows(_side_by_side(by_storage["numbers"], len(index)), categories, by_storage["others"])


def _convert_block(column: Column, block: Block) -> tuple[Any, list[str | None]]:
    """Convert a block of columns. Categories come back as codes, with their levels."""
    if column.kind == "category":
        codes, values = block.distinct
        return codes, as_arrow(convert(column, values).array).to_pylist()
    if column.kind == "boolean" and block.is_text:
        codes, values = block.distinct
        return convert(column, values).to_numpy()[codes], []
    values = convert(column, block.cells)
    if column.is_numeric:
        return block.by_column(values.to_numpy()), []
    cells, n_rows = cells_of(values), len(values) // len(block.positions)
    starts = (n_rows * number for number in range(len(block.positions)))
    return [as_series(cells[start : start + n_rows]) for start in starts], []


def _notation(column: Column) -> Hashable:
    """Return a key for how a column is written.

    Columns of one notation are read in the same way. Pictures and vectors stay apart.
    """
    if column.kind in ("image", "vector"):
        return column
    number = column.decimal, column.thousands, column.duration
    return column.kind, column.date_format, column.codes, number


def _side_by_side(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    shape = n_rows, len(columns)
    if 0 in shape:
        return np.empty(shape)
    # np.empty asks for huge pages, whose first use is six times slower on a virtual machine.
    memory = mmap.mmap(-1, 8 * n_rows * len(columns), access=mmap.ACCESS_COPY)
    matrix = np.frombuffer(memory).reshape(shape)

    def fill(start: int) -> None:
        rows = slice(start, start + _ROWS_PER_COPY)
        np.stack([values[rows] for values in columns], axis=1, out=matrix[rows])

    run_parallel(fill, range(0, n_rows, _ROWS_PER_COPY))
    return matrix


def _plain_numbers(X: pd.DataFrame | Matrix) -> Matrix | None:
    if sparse.issparse(X):
        if np.isinf(X.data).any():
            raise InputError(
                "X holds infinity. Put finite numbers there, or NaN for missing values."
            )
        return X
    values = X.to_numpy() if isinstance(X, pd.DataFrame) else X
    if values.dtype.kind not in "biuf" or np.isinf(values).any():
        return None
    return np.ascontiguousarray(values, dtype=np.float64)


def feature_columns(table: Table, schema: Schema, label_columns: Collection[str] = ()) -> list[str]:
    """Return the table's name for each feature of the schema."""
    wanted = schema.feature_names
    if table.open_ended and all(name[0] == "f" and name[1:].isdigit() for name in wanted):
        return wanted
    names = table.names if table.named or table.declared_labels else None
    # The label columns are known, and the other columns are matched by position.
    if names and not table.named:
        names = [name for name in names if name not in table.declared_labels]
        return [names[at] for at in match_features(None, len(names), schema)]
    try:
        positions = match_features(names, len(table.names), schema, set(label_columns))
    except InputError as error:
        if table.delimiter and table.named and not any(name in table for name in wanted):
            raise InputError(f"{error}\nIf the first row is data, give --header no.") from None
        raise
    return [table.names[position] for position in positions]


def _sparse_features(table: Table, columns: Sequence[Column], names: list[str]) -> Matrix:
    dense = {
        name: sparse.csc_matrix(convert(column, table.column(name)).to_numpy()[:, None])
        for column, name in zip(columns, names, strict=True)
        if name in table.dense
    }
    # A LIBSVM file does not mention features that are zero in all its rows.
    zeros = sparse.csc_matrix((len(table), 1))
    whole = sparse.hstack([table.matrix, *dense.values(), zeros], format="csc")
    positions = {name: i for i, name in enumerate([*table.sparse_positions, *dense])}
    X = whole[:, [positions.get(name, len(positions)) for name in names]].tocsr()
    for position in X.indices[np.isinf(X.data)][:1]:
        # This raises an error that names the row.
        convert(columns[position], table.column(names[position]))
    X.eliminate_zeros()
    return X
