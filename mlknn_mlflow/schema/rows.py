"""Rows that have been converted by a schema, which is the form that every model computes with."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.schema.blocks import as_series, cells_of
from mlknn_mlflow.schema.categories import Categories
from mlknn_mlflow.schema.columns import Schema

type Matrix = Any
"""A float64 array or a CSR matrix. A type checker cannot follow `sparse.issparse`."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Converted rows. Within each field, the columns are in the order of the schema."""

    numbers: Matrix
    """The number and boolean columns, as float64 with NaN for missing values."""
    categories: Categories
    others: list[pd.Series]
    """The text, date, vector and image columns."""
    _derived: dict[Hashable, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of_numbers(cls, numbers: Matrix) -> Self:
        return cls(numbers, Categories.none(numbers.shape[0]), [])

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def once(self, key: Hashable, derive: Callable[[], np.ndarray]) -> np.ndarray:
        """Compute something expensive for each row only once. `take` passes the result on."""
        if key not in self._derived:
            self._derived[key] = derive()
        return self._derived[key]

    def take(self, positions: np.ndarray) -> Rows:
        categories = self.categories._replace(codes=self.categories.codes[positions])
        others = [as_series(cells_of(values).take(positions)) for values in self.others]
        derived = {key: by_row[positions] for key, by_row in list(self._derived.items())}
        return Rows(self.numbers[positions], categories, others, derived)

    def as_table(self, schema: Schema) -> pd.DataFrame | Matrix:
        """Give the rows as users see them: a matrix if all are numbers, and else a DataFrame."""
        if self.numbers.shape[1] == len(schema.features):
            return self.numbers
        columns = {
            "numbers": iter(self.numbers.T),
            "categories": iter(self.categories.as_pandas()),
            "others": iter(self.others),
        }
        by_name = {column.name: next(columns[column.storage]) for column in schema.features}
        return pd.DataFrame(by_name, index=pd.RangeIndex(len(self)), copy=False)


def take_rows(X: Any, positions: np.ndarray) -> Any:
    """Give the rows at these positions, in the same form as `X`."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[positions].reset_index(drop=True)
    return X.take(positions) if isinstance(X, Rows) else X[positions]


def sample_positions(n_rows: int, most: int) -> np.ndarray:
    """Return the sorted positions of at most `most` random rows, the same ones on every call."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def as_columns(rows: Rows, schema: Schema) -> pd.DataFrame | Matrix:
    """Give the rows as a user's pipeline gets them, with "" for a missing text or category."""
    table = rows.as_table(schema)
    if not isinstance(table, pd.DataFrame):
        is_named = schema.named and not sparse.issparse(table)
        return pd.DataFrame(table, columns=schema.feature_names) if is_named else table
    for column in schema.features:
        if column.kind in ("text", "category"):
            words = table[column.name].astype("str").fillna("")
            table[column.name] = words.astype("category") if column.kind == "category" else words
    return table


def to_unit_length(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Scale the entries of a CSR matrix so that each row has length 1, unless it is all zero."""
    row_of = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    lengths = np.sqrt(np.bincount(row_of, values**2))
    return values / np.where(lengths > 0, lengths, 1)[row_of]
