"""A table's feature columns, read as the schema says."""

import mmap
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.dataset import Features
from mlknn_mlflow.data.leaks import is_named_like_id
from mlknn_mlflow.data.limits import require_memory
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Column, Schema, convert
from mlknn_mlflow.threads import run_parallel
from mlknn_mlflow.wording import counted, listed

_STACK_ROWS = 4096


def read_features(table: Table, schema: Schema, label_columns: Collection[str] = ()) -> Features:
    names = _match_columns(table, schema, label_columns)
    all_numbers = all(column.kind in ("number", "boolean") for column in schema.features)
    if all_numbers and table.matrix is not None:
        return _sparse_features(table, schema.features, names)
    require_memory(len(table), len(names), 8, "features")
    columns = [_converted(table, *pair) for pair in zip(schema.features, names, strict=True)]
    if all_numbers:
        return _stacked([values.to_numpy() for values in columns])
    categories = {
        column.name: "category" for column in schema.features if column.kind == "category"
    }
    return pd.concat(columns, axis=1).reset_index(drop=True).astype(categories)


def _match_columns(table: Table, schema: Schema, label_columns: Collection[str]) -> list[str]:
    """The table's column for each feature: by name, or by position where one side has none."""
    wanted = schema.feature_names
    if table.open_ended and all(name[0] == "f" and name[1:].isdigit() for name in wanted):
        return wanted
    if schema.named and table.named:
        missing = [name for name in wanted if name not in table]
        others = f" (nor {listed(missing[1:])})" if len(missing) > 1 else ""
        return [table.require(name, f"as there was in training{others}") for name in wanted]
    spare = {*label_columns, *table.declared_labels, *schema.id_columns, *schema.unused_columns}
    others_only = [name for name in table.names if name not in spare]
    if set(others_only) == set(wanted):
        return wanted
    without_ids = [name for name in others_only if not is_named_like_id(name)]
    unlabelled = [] if label_columns or table.declared_labels else table.names
    for names in (others_only, without_ids, unlabelled):
        if len(names) == len(wanted):
            return names
    raise InputError(
        f"The model takes {counted(len(wanted), 'feature')} by position, but there are "
        f"{len(others_only):,}.\nGive just the features, in the order of training."
    )


def _converted(table: Table, column: Column, name: str) -> pd.Series:
    values = table.typed(name) if column.kind == "number" else table.written(name)
    if name in table.numbers and column.decimal == "," and table.decimal is None:
        values = table.written(name)  # 1.234 means what it meant in training
    return convert(replace(column, decimal=table.decimal or column.decimal), values)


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
        name: sparse.csc_matrix(_converted(table, column, name).to_numpy()[:, None])
        for column, name in zip(columns, names, strict=True)
        if name in dense_names
    }
    zeros = sparse.csc_matrix((len(table), 1))  # for features that an open-ended file never uses
    whole = sparse.hstack([table.matrix, *dense.values(), zeros], format="csc")
    positions = {name: i for i, name in enumerate([*table.sparse_positions, *dense])}
    X = whole[:, [positions.get(name, len(positions)) for name in names]].tocsr()
    for position in X.indices[np.isinf(X.data)][:1]:
        _converted(table, columns[position], names[position])  # raises, and names the row
    X.eliminate_zeros()
    return X
