"""DataFrames, arrays and sparse matrices."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow import limits
from mlknn_mlflow.data.table import Table, column_names, numbered
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import SEQUENCES
from mlknn_mlflow.schema.frames import as_frame
from mlknn_mlflow.schema.matching import header_of, positional_names


def frame_table(frame: pd.DataFrame, first_row: int = 1) -> Table:
    named = header_of(frame.columns) is not None
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    if named and index_names:
        frame = frame.reset_index(index_names)
    names = column_names(frame.columns) if named else positional_names(frame.shape[1])
    rows = numbered(range(first_row, first_row + len(frame)), "row")
    return Table(
        names, frame.set_axis(names, axis=1).set_axis(rows), named=named, positional=not named
    )


def array_table(X: Any) -> Table:
    if (frame := as_frame(X)) is not None:
        return frame_table(frame)
    if sparse.issparse(X):
        limits.require_count(X.shape[1], limits.MAX_COLUMNS, "columns")
        matrix = sparse.csc_matrix(X, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        rows = pd.DataFrame(index=numbered(range(1, X.shape[0] + 1), "row"))
        return Table(positional_names(X.shape[1]), rows, matrix, named=False)
    try:
        return frame_table(pd.DataFrame(X).infer_objects())
    except TypeError, ValueError:
        raise InputError(
            "Give a data set's name, a path, a DataFrame, or an array of shape (rows, features)."
        ) from None


def with_labels(table: Table, Y: Any) -> Table:
    """Add a 0/1 matrix, or one class or one list of tags for each row, as the label columns."""
    labels = _label_frame(Y)
    if len(labels) != len(table):
        raise InputError(
            f"There are {len(table):,} rows of features and {len(labels):,} of labels.\n"
            "Give one row of labels for each row of features."
        )
    names = column_names(labels.columns)
    labels = labels.set_axis(names, axis=1).set_axis(table.frame.index)
    # As in load_dataset(frame, frame["tags"]), the labels may be among the columns too.
    frame = pd.concat([table.frame.drop(columns=names, errors="ignore"), labels], axis=1)
    taken = set(names)
    others = [name for name in table.names if name not in taken]
    return replace(table, names=others + names, frame=frame, declared_labels=tuple(names))


def sparse_frame(labels: Any) -> pd.DataFrame:
    """A sparse column for each label. Other values than 0 and 1 are left for the later checks."""
    limits.require_count(labels.shape[1], limits.MAX_LABELS, "labels")
    by_label = sparse.csc_matrix(labels)
    is_whole = np.isin(by_label.data, (0, 1)).all()
    return (
        pd.DataFrame.sparse.from_spmatrix(by_label.astype(np.int8))
        if is_whole
        else pd.DataFrame(by_label.toarray())
    )


def _label_frame(Y: Any) -> pd.DataFrame:
    if (
        not isinstance(Y, list | tuple | np.ndarray | pd.Series)
        and (frame := as_frame(Y)) is not None
    ):
        return frame
    if sparse.issparse(Y):
        return sparse_frame(Y) if Y.ndim == 2 else _label_frame(Y.toarray())
    if isinstance(Y, np.ndarray) and Y.ndim == 2:
        return pd.DataFrame(Y)
    if not isinstance(Y, (*SEQUENCES, pd.Series, pd.Categorical)) or getattr(Y, "ndim", 1) != 1:
        raise InputError("Give the labels as an array of shape (rows, labels) or (rows,).")
    name = getattr(Y, "name", None)
    return pd.Series(list(Y)).to_frame("labels" if name is None else name)
