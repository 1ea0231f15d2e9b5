"""A table's feature columns, read as the schema says."""

import mmap
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.dataset import Features
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.limits import require_memory
from mlknn_mlflow.schema import Column, Schema, convert, match_features
from mlknn_mlflow.schema.cells import as_categorical
from mlknn_mlflow.schema.pictures import to_pictures
from mlknn_mlflow.threads import run_parallel

_STACK_ROWS = 4096


def read_features(table: Table, schema: Schema, label_columns: Collection[str] = ()) -> Features:
    names = feature_columns(table, schema, label_columns)
    all_numbers = all(column.is_numeric for column in schema.features)
    if all_numbers and table.matrix is not None:
        return _sparse_features(table, schema.features, names)
    require_memory(len(table), len(names), 8, "features")

    def read(pair: tuple[Column, str]) -> pd.Series:
        column, values = pair[0], table.written(pair[1])
        if column.kind == "image":
            return to_pictures(column, values, table.folder)
        cells = convert(column, values)
        if column.kind == "category":
            return pd.Series(as_categorical(cells.array), cells.index, name=cells.name, copy=False)
        return cells

    def read_numbers(pair: tuple[Column, str]) -> np.ndarray:
        parsed = table.parsed.get(pair[1]) if pair[0].kind == "number" else None
        return read(pair).to_numpy() if parsed is None or np.isinf(parsed).any() else parsed

    pairs = zip(schema.features, names, strict=True)
    if all_numbers:
        return _stacked(table.for_columns(read_numbers, pairs))
    return pd.concat(table.for_columns(read, pairs), axis=1).reset_index(drop=True)


def feature_columns(table: Table, schema: Schema, label_columns: Collection[str] = ()) -> list[str]:
    """The table's name for each feature."""
    wanted = schema.feature_names
    if table.open_ended and all(name[0] == "f" and name[1:].isdigit() for name in wanted):
        return wanted
    names = table.names if table.named or table.declared_labels else None
    if names and not table.named:  # the labels are known, and the rest go by position
        names = [name for name in names if name not in table.declared_labels]
        return [names[at] for at in match_features(None, len(names), schema)]
    try:
        positions = match_features(names, len(table.names), schema, set(label_columns))
    except InputError as error:
        if table.delimiter and table.named and not any(name in table for name in wanted):
            raise InputError(f"{error}\nIf the first row is data, give --header no.") from None
        raise
    return [table.names[position] for position in positions]


def other_columns(table: Table, names: Collection[str]) -> pd.DataFrame:
    """Those of these columns that the table has, as they were written."""
    found = {name: table.written(own).array for name in names if (own := table.find(name))}
    return pd.DataFrame(found, index=range(len(table)), copy=False)


def _stacked(columns: list[np.ndarray]) -> np.ndarray:
    """In blocks, since each column is written with a stride."""
    shape = len(columns[0]), len(columns)
    # np.empty asks for huge pages, whose first use took six times as long on a virtual machine.
    X = np.frombuffer(mmap.mmap(-1, 8 * shape[0] * shape[1], access=mmap.ACCESS_COPY)).reshape(
        shape
    )

    def fill(start: int) -> None:
        rows = slice(start, start + _STACK_ROWS)
        np.stack([values[rows] for values in columns], axis=1, out=X[rows])

    run_parallel(fill, range(0, len(X), _STACK_ROWS))
    return X


def _sparse_features(table: Table, columns: Sequence[Column], names: list[str]) -> Features:
    dense_names = set(table.frame)
    dense = {
        name: sparse.csc_matrix(convert(column, table.written(name)).to_numpy()[:, None])
        for column, name in zip(columns, names, strict=True)
        if name in dense_names
    }
    zeros = sparse.csc_matrix((len(table), 1))  # for features that an open-ended file never uses
    whole = sparse.hstack([table.matrix, *dense.values(), zeros], format="csc")
    positions = {name: i for i, name in enumerate([*table.sparse_positions, *dense])}
    X = whole[:, [positions.get(name, len(positions)) for name in names]].tocsr()
    for position in X.indices[np.isinf(X.data)][:1]:
        convert(columns[position], table.written(names[position]))  # raises, and names the row
    X.eliminate_zeros()
    return X
