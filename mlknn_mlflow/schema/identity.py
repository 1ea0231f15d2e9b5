"""What tells one row from another: hashes of its content, its key and its group.

Models store these hashes, and rows are held out by them, so they must never change.
"""

from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import pdtrc

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.schema.categories import Categories, as_categories
from mlknn_mlflow.schema.columns import Schema
from mlknn_mlflow.schema.matching import natural_order
from mlknn_mlflow.schema.rows import Matrix, Rows

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DROPPED_BITS = np.uint64(16)  # a trip through a text file may change the last digits
_GAP = np.array(np.nan).view(np.uint64)[()]

_FEW_VALUES = 50  # A column with no more values than this behaves like a category.
# A row repeats by chance if chance would give it this many equals, and a Poisson test agrees.
_LEAST_EXPECTED, _SIGNIFICANCE = 0.2, 0.02
# Correlated columns make a row likelier than computed, so a frequent row needs less.
_FREQUENT, _LEAST_EXPECTED_OF_FREQUENT_ROWS = 10, 0.01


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
    add_numbers(hashes, rows.numbers, salts[schema.positions_in("numbers")])
    codes, _, owners = rows.categories
    if codes.size:
        level_salts = salts[schema.positions_in("categories")][owners]
        hashes += mixed(level_hashes(rows.categories), level_salts)[codes].sum(axis=1)
    only_dates = all(column.kind == "date" for column in schema.features)
    for column, values, salt in zip(
        schema.other_features, rows.others, salts[schema.positions_in("others")], strict=True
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


def level_hashes(categories: Categories) -> np.ndarray:
    """Hash each level. A missing value gets 0."""
    return _text_hashes(pd.Series(categories.levels, dtype="str").replace("", None))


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


def all_differ(hashes: np.ndarray) -> bool:
    """They mostly do, and sorting shows it several times as fast as a hash table."""
    ordered = np.sort(hashes)
    return bool((ordered[1:] != ordered[:-1]).all())


def repeats_by_nature(rows: Rows, schema: Schema, content: np.ndarray) -> np.ndarray:
    """Which rows have their equal by chance, as in a table of a few categories.

    That chance is the product of how common each of the row's cells is. It underrates columns that
    go together, so a row that recurs very often needs less of it.
    """
    if all_differ(content):
        return np.zeros(len(content), dtype=bool)
    codes = pd.factorize(content)[0]
    copies = np.bincount(codes)[codes]
    expected = np.where(copies > 1, float(len(codes)), 0.0)
    if sparse.issparse(rows.numbers):
        expected *= _chance_of_pattern(rows.numbers)
    kinds = [column.kind for column in schema.other_features]
    if "vector" in kinds or "image" in kinds:
        return np.zeros(len(codes), dtype=bool)
    expected *= (rows.categories.counts() / len(codes))[rows.categories.codes].prod(axis=1)
    columns = [] if sparse.issparse(rows.numbers) else list(rows.numbers.T)
    columns += [values for kind, values in zip(kinds, rows.others, strict=True) if kind == "text"]
    for values in columns:
        if expected.max() < _LEAST_EXPECTED_OF_FREQUENT_ROWS:
            break
        cells, levels = pd.factorize(values, use_na_sentinel=False)
        # A measurement or a sentence is not common just because this row was duplicated.
        duplicates = 0 if len(levels) <= _FEW_VALUES else copies
        expected *= (np.bincount(cells)[cells] - duplicates) / len(codes)
    is_likely = pdtrc(np.maximum(copies - 2, 0), expected) > _SIGNIFICANCE
    is_frequent = (copies >= _FREQUENT) & (expected >= _LEAST_EXPECTED_OF_FREQUENT_ROWS)
    return ((expected >= _LEAST_EXPECTED) & is_likely) | is_frequent


def _chance_of_pattern(numbers: sparse.csr_matrix) -> np.ndarray:
    filled = numbers != 0
    share = (np.asarray(filled.sum(axis=0)).ravel() + 0.5) / (numbers.shape[0] + 1)
    return np.exp(filled @ np.log(share / (1 - share)) + np.log(1 - share).sum())
