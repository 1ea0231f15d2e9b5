"""Turn DataFrames, arrays and sparse matrices into tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow import limits
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.blocks import cells_of
from mlknn_mlflow.schema.cells import SEQUENCES
from mlknn_mlflow.schema.frames import as_frame
from mlknn_mlflow.schema.matching import header_of, positional_names
from mlknn_mlflow.schema.table import Table, column_names, numbered


def frame_table(frame: pd.DataFrame, first_row: int = 1) -> Table:
    named = header_of(frame.columns) is not None
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    if named and index_names:
        frame = frame.reset_index(index_names)
    names = column_names(frame.columns) if named else positional_names(frame.shape[1])
    rows = numbered(range(first_row, first_row + len(frame)), "row")
    columns = (cells_of(values) for _, values in frame.items())
    return Table(
        names, dict(zip(names, columns, strict=True)), rows, named=named, positional=not named
    )


def table_from_memory(X: Any) -> Table:
    if (frame := as_frame(X)) is not None:
        return frame_table(frame)
    if sparse.issparse(X):
        limits.require_count(X.shape[1], limits.MAX_COLUMNS, "columns")
        matrix = sparse.csc_matrix(X, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        rows = numbered(range(1, X.shape[0] + 1), "row")
        return Table(positional_names(X.shape[1]), {}, rows, matrix, named=False)
    try:
        return frame_table(pd.DataFrame(X).infer_objects())
    except TypeError, ValueError:
        raise InputError(
            "Give a data set's name, a path, a DataFrame, or an array of shape (rows, features)."
        ) from None


def with_labels(table: Table, Y: Any) -> Table:
    """Add label columns from a 0/1 matrix, or from one class or one list of tags for each row."""
    labels = label_table(Y)
    if len(labels) != len(table):
        raise InputError(
            f"There are {len(table):,} rows of features and {len(labels):,} of labels.\n"
            "Give one row of labels for each row of features."
        )
    # The labels may also be among the columns, as in load_dataset(frame, frame["tags"]).
    taken = set(labels.names)
    names = [name for name in table.names if name not in taken] + labels.names
    dense = {name: cells for name, cells in table.dense.items() if name not in taken}
    features = table.matrix
    if features is not None and not taken.isdisjoint(table.sparse_positions):
        features = features[
            :, [at for name, at in table.sparse_positions.items() if name not in taken]
        ]
    matrices = [matrix for matrix in (features, labels.matrix) if matrix is not None]
    return replace(
        table,
        names=names,
        dense={**dense, **labels.dense},
        matrix=sparse.hstack(matrices, format="csc") if matrices else None,
        declared_labels=tuple(labels.names),
    )


def label_table(Y: Any) -> Table:
    """Make a table of labels that were given in memory. Columns without names are numbered."""
    if sparse.issparse(Y) and Y.ndim == 2:
        limits.require_count(Y.shape[1], limits.MAX_LABELS, "labels")
        return replace(table_from_memory(Y), names=list(map(str, range(Y.shape[1]))))
    frame = _label_frame(Y.toarray() if sparse.issparse(Y) else Y)
    return frame_table(frame.set_axis(column_names(frame.columns), axis=1).reset_index(drop=True))


def _label_frame(Y: Any) -> pd.DataFrame:
    is_plain = isinstance(Y, list | tuple | np.ndarray | pd.Series)
    if not is_plain and (frame := as_frame(Y)) is not None:
        return frame
    if isinstance(Y, np.ndarray) and Y.ndim == 2:
        return pd.DataFrame(Y, copy=False)
    if not isinstance(Y, (*SEQUENCES, pd.Series, pd.Categorical)) or getattr(Y, "ndim", 1) != 1:
        raise InputError("Give the labels as an array of shape (rows, labels) or (rows,).")
    name = getattr(Y, "name", None)
    return pd.Series(list(Y)).to_frame("labels" if name is None else name)
