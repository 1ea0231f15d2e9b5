"""Whatever callers pass as rows, matched to the schema and converted."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Schema, convert, match_features
from mlknn_mlflow.schema.cells import take_cells
from mlknn_mlflow.schema.frames import as_frame
from mlknn_mlflow.schema.matching import header_of
from mlknn_mlflow.schema.nested import flat_frame, leading_to

type Matrix = Any
"""A float64 array or CSR matrix; `sparse.issparse` tells which, but not to a type checker."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows in the schema's column order."""

    numbers: Matrix
    """The number and boolean columns, as float64 with NaN for gaps."""
    others: list[pd.Series]
    _derived: dict[Hashable, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def once(self, key: Hashable, derive: Callable[[], np.ndarray]) -> np.ndarray:
        """What is costly and follows from each row alone. Rows taken from these inherit it."""
        if key not in self._derived:
            self._derived[key] = derive()
        return self._derived[key]

    def take(self, indices: np.ndarray) -> Rows:
        others = [
            pd.Series(
                take_cells(values.array, indices), dtype=values.dtype, name=values.name, copy=False
            )
            for values in self.others
        ]
        derived = {key: by_row[indices] for key, by_row in list(self._derived.items())}
        return Rows(self.numbers[indices], others, derived)


def as_rows(X: Any, min_rows: int = 0) -> pd.DataFrame | Matrix:
    """A table or texts as a DataFrame, and anything else as a float64 matrix."""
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
    from sklearn.utils import check_array  # slow to import, and `describe` can do without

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


def take_rows(X: Any, indices: np.ndarray) -> Any:
    """The rows at these positions, in the same form as `X`."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[indices].reset_index(drop=True)
    return X[indices]


def sample_positions(n_rows: int, most: int) -> np.ndarray:
    """So many random rows, in order, and the same ones every time."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def as_columns(rows: Rows, schema: Schema) -> Any:
    """The converted columns under their names, with empty text for the gaps among words."""
    if not rows.others and (sparse.issparse(rows.numbers) or not schema.named):
        return rows.numbers
    numbers, others = iter(rows.numbers.T), iter(rows.others)
    columns = {}
    for column in schema.features:
        values = pd.Series(next(numbers) if column.is_numeric else next(others).array)
        values = values.fillna("") if column.kind in ("text", "category") else values
        columns[column.name] = values.astype("category") if column.kind == "category" else values
    return pd.DataFrame(columns)


def in_schema_order(X: pd.DataFrame | Matrix, schema: Schema, reader: str) -> pd.DataFrame | Matrix:
    """Just the features; `reader` names the model in errors."""
    is_frame = isinstance(X, pd.DataFrame)
    if is_frame and X.columns.tolist() != schema.feature_names:
        X = flat_frame(X, leading_to(schema.feature_names))
    elif X.shape[1] == len(schema.features):
        return X
    names = header_of(X.columns) if is_frame else None
    positions = match_features(names, X.shape[1], schema, model=reader)
    return X.iloc[:, positions] if is_frame else X[:, positions]


def convert_rows(X: Any, schema: Schema, reader: str = "the model") -> Rows:
    if isinstance(X, Rows):
        return X
    X = in_schema_order(as_rows(X), schema, reader)
    numeric = [column.is_numeric for column in schema.features]
    if all(numeric) and (numbers := _plain_numbers(X)) is not None:
        return Rows(numbers, [])
    # Column by column is slower, but reads numbers written as text, and names the faulty cell.
    frame = pd.DataFrame(X.toarray()) if sparse.issparse(X) else pd.DataFrame(X)
    numbers = np.empty((len(frame), sum(numeric)))
    others, filled = [], 0
    for column, (_, values) in zip(schema.features, frame.items(), strict=True):
        if column.is_numeric:
            numbers[:, filled] = convert(column, values)
            filled += 1
        else:
            others.append(convert(column, values))
    return Rows(numbers, others)


def to_unit_length(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Scale the entries of a CSR matrix so that each row has length 1, unless it is all zero."""
    row_of = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    lengths = np.sqrt(np.bincount(row_of, values**2))
    return values / np.where(lengths > 0, lengths, 1)[row_of]


def _plain_numbers(X: pd.DataFrame | Matrix) -> Matrix | None:
    if sparse.issparse(X):
        if np.isinf(X.data).any():
            raise InputError("X holds infinity. Put finite numbers there, or NaN for gaps.")
        return X
    values = X.to_numpy() if isinstance(X, pd.DataFrame) else X
    if values.dtype.kind not in "biuf" or np.isinf(values).any():
        return None
    return np.ascontiguousarray(values, dtype=np.float64)
