"""What tells one row from another: hashes of its content, its key and its group.

Models store these hashes, and rows are held out by them, so they must never change.
"""

from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.schema.categories import as_categories
from mlknn_mlflow.schema.columns import Schema
from mlknn_mlflow.schema.matching import natural_order
from mlknn_mlflow.schema.repeats import repeats_by_nature
from mlknn_mlflow.schema.rows import Matrix, Rows

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DROPPED_BITS = np.uint64(16)  # a trip through a text file may change the last digits
_GAP = np.array(np.nan).view(np.uint64)[()]


class Identity(NamedTuple):
    """One entry for each row, in each array but `salts`."""

    content: np.ndarray
    salts: np.ndarray | None
    """A number for each column, hashed with its cells. Formats 1 and 2 have none."""
    keys: np.ndarray | None = None
    groups: np.ndarray | None = None
    repeats: np.ndarray | None = None
    """Whether other rows have the same content by chance, so that it identifies no row."""

    @classmethod
    def of(cls, rows: Rows, schema: Schema) -> Self:
        names, salts = schema.feature_names, np.arange(len(schema.features))
        if schema.named:  # the order of an export's columns must not matter
            salts = np.argsort(sorted(salts, key=lambda at: natural_order(names[at])))
        content = content_hashes(rows, schema, salts)
        return cls(content, salts, repeats=repeats_by_nature(rows, schema, content))

    def knows(self, content: np.ndarray) -> np.ndarray:
        """Which of these rows are among ours, going by their content."""
        own = self.content if self.repeats is None else self.content[~self.repeats]
        return np.isin(content, own)


def content_hashes(rows: Rows, schema: Schema, salts: np.ndarray) -> np.ndarray:
    """Without the dates, which a copy or a new export may renew, unless there is nothing else."""
    hashes = np.zeros(rows.numbers.shape[0], dtype=np.uint64)
    is_numeric = np.array([column.is_numeric for column in schema.features])
    add_numbers(hashes, rows.numbers, salts[is_numeric])
    only_dates = all(column.kind == "date" for column in schema.features)
    for column, values, salt in zip(
        schema.other_features, rows.others, salts[~is_numeric], strict=True
    ):
        if column.kind == "vector":
            cells = np.zeros(len(values), dtype=np.uint64)
            gap = np.zeros(column.size or 0)
            vectors = (
                np.array([gap if cell is None else cell for cell in values])
                .clip(-3e38, 3e38)
                .astype(np.float32)
            )
            add_numbers(cells, vectors.reshape(len(values), len(gap)), np.arange(len(gap)))
            hashes += mixed(cells, salt)
        elif column.kind != "date" or only_dates:
            hashes += mixed(_text_hashes(values.astype("str")), salt)
    return hashes


def key_hashes(values: pd.Series) -> np.ndarray:
    """Of ids or groups, the same for 3, 3.0 and "3"; 0 for a gap."""
    return _text_hashes(as_categories(values))


def _text_hashes(text: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(text)
    digests = b"".join(blake2b(each.encode(), digest_size=8).digest() for each in distinct.tolist())
    return np.append(np.frombuffer(digests, "<u8"), np.uint64(0))[codes]


def mixed(hashes: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """Other hashes, unrelated to these and to those for any other salt."""
    with np.errstate(over="ignore"):
        return _mix.py_func(hashes + (np.asarray(salt).astype(np.uint64) + np.uint64(1)) * GOLDEN)


def add_numbers(
    hashes: np.ndarray, numbers: Matrix, salts: np.ndarray, with_zeros: bool = False
) -> None:
    """Zeros add nothing, so that a row is the same row in a sparse matrix."""
    if sparse.issparse(numbers):
        _add_sparse(hashes, numbers.indptr, salts[numbers.indices], numbers.data)
    else:
        _add_dense(hashes, salts, np.ascontiguousarray(numbers, np.float64), with_zeros)


@step
def _mix(bits: np.uint64) -> np.uint64:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * GOLDEN
    return bits ^ (bits >> np.uint64(29))


@step
def _hash_number(value: float, salt: int) -> np.uint64:
    bits = _GAP if value != value else np.float64(value + 0.0).view(np.uint64)  # −0 is 0
    rounded = ((bits >> (_DROPPED_BITS - np.uint64(1))) + np.uint64(1)) >> np.uint64(1)
    return _mix(rounded + np.uint64(salt + 1) * GOLDEN)


@kernel
def _add_dense(hashes: np.ndarray, salts: np.ndarray, values: np.ndarray, with_zeros: bool) -> None:
    for row in range(len(hashes)):
        for column in range(values.shape[1]):
            if with_zeros or values[row, column] != 0:
                hashes[row] += _hash_number(values[row, column], salts[column])


@kernel
def _add_sparse(
    hashes: np.ndarray, starts: np.ndarray, salts: np.ndarray, values: np.ndarray
) -> None:
    for row in range(len(hashes)):
        for place in range(starts[row], starts[row + 1]):
            hashes[row] += _hash_number(values[place], salts[place])
