"""Whatever callers pass as X and y, checked and brought into one form."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Column, Schema, convert, infer_column
from mlknn_mlflow.wording import listed

Matrix: TypeAlias = Any
"""A float64 array or CSR matrix; `sparse.issparse` tells which, but not to a type checker."""
NUMERIC_KINDS = ("number", "boolean")


class Table(NamedTuple):
    """Rows in the schema's column order."""

    numbers: Matrix
    """The number and boolean columns, as float64 with NaN for gaps."""
    others: list[pd.Series]


class Target(NamedTuple):
    Y: np.ndarray
    label_names: tuple[str, ...]
    classes: np.ndarray | None
    """The values of a one-dimensional y, whose one-hot form is `Y`."""


def has_names(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and X.columns.inferred_type == "string"


def as_rows(X: Any, min_rows: int = 0) -> pd.DataFrame | Matrix:
    """A DataFrame as it is, and anything else as a float64 matrix."""
    if isinstance(X, pd.DataFrame):
        return X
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


def infer_schema(X: pd.DataFrame | Matrix, target: Target) -> Schema:
    named = has_names(X)
    names = list(X.columns) if named else [f"x{place}" for place in range(X.shape[1])]
    if isinstance(X, pd.DataFrame):
        columns = [
            infer_column(name, values) for name, (_, values) in zip(names, X.items(), strict=True)
        ]
    else:
        columns = [Column(name) for name in names]
    return Schema(tuple(columns), target.label_names, named, multiclass=target.classes is not None)


def read_table(X: pd.DataFrame | Matrix, schema: Schema, reader: str) -> Table:
    """Match named columns by name and others by position; `reader` names the model in errors."""
    if schema.named and has_names(X):
        X = _in_schema_order(X, schema)
    elif X.shape[1] != len(schema.features):
        raise InputError(
            f"X has {X.shape[1]} features, but {reader} is expecting {len(schema.features)} "
            "features as input."
        )
    numeric = [column.kind in NUMERIC_KINDS for column in schema.features]
    if all(numeric) and (numbers := _plain_numbers(X)) is not None:
        return Table(numbers, [])
    # Column by column is slower, but reads numbers written as text, and names the faulty cell.
    frame = pd.DataFrame(X.toarray()) if sparse.issparse(X) else pd.DataFrame(X)
    numbers = np.empty((len(frame), sum(numeric)))
    others, filled = [], 0
    for column, (_, values) in zip(schema.features, frame.items(), strict=True):
        if column.kind in NUMERIC_KINDS:
            numbers[:, filled] = convert(column, values)
            filled += 1
        else:
            others.append(convert(column, values))
    return Table(numbers, others)


def _plain_numbers(X: pd.DataFrame | Matrix) -> Matrix | None:
    if sparse.issparse(X):
        if np.isinf(X.data).any():
            raise InputError("X holds infinity. Put finite numbers there, or NaN for gaps.")
        return X
    values = X.to_numpy() if isinstance(X, pd.DataFrame) else X
    if values.dtype.kind not in "biuf" or np.isinf(values).any():
        return None
    return np.ascontiguousarray(values, dtype=np.float64)


def _in_schema_order(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    given, wanted = frame.columns.tolist(), schema.feature_names
    if given == wanted:
        return frame
    counts = Counter(given)
    known = {*wanted, *schema.label_names, *schema.id_columns, *schema.unused_columns}
    known.add(schema.label_column or "")
    faults = {
        "Missing": [name for name in wanted if name not in counts],
        "Unknown": [name for name in counts if name not in known],
        "Repeated": [name for name, count in counts.items() if count > 1],
    }
    found = [f"{fault} columns: {_quoted(names)}." for fault, names in faults.items() if names]
    if found:
        raise InputError(f"{' '.join(found)} The model takes: {_quoted(wanted)}.")
    return frame[wanted]


def _quoted(names: Sequence[str]) -> str:
    return listed(list(map(repr, names)), 8)


def read_target(y: Any, reader: str) -> Target:
    """Take a 0/1 matrix as labels, and a vector as one class per row."""
    if y is None:
        raise InputError(f"{reader} requires y to be passed, but the target y is None.")
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if values.ndim == 2 and values.shape[1] != 1:
        names = y.columns if isinstance(y, pd.DataFrame) else range(values.shape[1])
        return Target(_indicators(values, list(names)), tuple(map(str, names)), None)
    values = column_or_1d(check_array(values, ensure_2d=False, dtype=None), warn=True)
    check_classification_targets(values)
    classes, codes = np.unique(values, return_inverse=True)
    one_hot = codes[:, None] == np.arange(len(classes))
    return Target(one_hot.astype(np.int8), tuple(map(str, classes)), classes)


def _indicators(values: np.ndarray, names: list[Any]) -> np.ndarray:
    wrong = np.argwhere(~np.isin(values, (0, 1)))
    if len(wrong):
        row, label = wrong[0]
        raise InputError(
            f"y must hold only 0 and 1, but label {names[label]!r} is {values[row, label]} in row "
            f"{row + 1}. Give each label a 0/1 column, or pass one vector of classes."
        )
    return np.ascontiguousarray(values, dtype=np.int8)
