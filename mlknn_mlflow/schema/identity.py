"""Identify rows by hashes of their content, their key and their group.

Models store these hashes, and test rows are chosen by them, so they must never change.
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
_DROPPED_BITS = np.uint64(16)  # Writing a number to a text file may change its last digits.
_MISSING = np.array(np.nan).view(np.uint64)[()]

_FEW_VALUES = 50  # A column with no more values than this behaves like a category.
# A row repeats by chance if chance would give it this many equals, and a Poisson test agrees.
_LEAST_EXPECTED, _SIGNIFICANCE = 0.2, 0.02
# Correlated columns make a row likelier than computed, so a frequent row needs less.
_FREQUENT, _LEAST_EXPECTED_OF_FREQUENT_ROWS = 10, 0.01


class Identity(NamedTuple):
    """The hashes of some rows. Each array except `salts` has one entry for each row."""

    content: np.ndarray
    salts: np.ndarray | None
    """A number for each column that is hashed with its cells. Formats 1 and 2 have none."""
    keys: np.ndarray | None = None
    groups: np.ndarray | None = None
    repeats: np.ndarray | None = None
    """Whether other rows have the same content by chance, so that the content identifies no row."""

    @classmethod
    def of(cls, rows: Rows, schema: Schema) -> Self:
        names, salts = schema.feature_names, np.arange(len(schema.features))
        if schema.named:  # The order of the columns in an export must not matter.
            salts = np.argsort(sorted(salts, key=lambda at: natural_order(names[at])))
        content = content_hashes(rows, schema, salts)
        return cls(content, salts, repeats=repeats_by_nature(rows, schema, content))

    def knows(self, content: np.ndarray) -> np.ndarray:
        """Mark the content hashes that belong to one of these rows."""
        identifying = self.content if self.repeats is None else self.content[~self.repeats]
        return np.isin(content, identifying)


def content_hashes(rows: Rows, schema: Schema, salts: np.ndarray) -> np.ndarray:
    """Hash each row's features.

    Dates are left out unless there is nothing else, because a new export may update them.
    """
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
            missing = np.zeros(column.size or 0)
            vectors = (
                np.array([missing if cell is None else cell for cell in values])
                .clip(-3e38, 3e38)
                .astype(np.float32)
            )
            add_numbers(cells, vectors.reshape(len(values), len(missing)), np.arange(len(missing)))
            hashes += mixed(cells, salt)
        elif column.kind != "date" or only_dates:
            hashes += mixed(_text_hashes(values.astype("str")), salt)
    return hashes


def key_hashes(values: pd.Series) -> np.ndarray:
    """Hash ids or groups. The hash is the same for 3, 3.0 and "3", and is 0 for a missing value."""
    return _text_hashes(as_categories(values))


def level_hashes(categories: Categories) -> np.ndarray:
    """Hash each level. A missing value gets 0."""
    return _text_hashes(pd.Series(categories.levels, dtype="str").replace("", None))


def _text_hashes(text: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(text)
    digests = b"".join(blake2b(each.encode(), digest_size=8).digest() for each in distinct.tolist())
    return np.append(np.frombuffer(digests, "<u8"), np.uint64(0))[codes]


def mixed(hashes: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """Derive new hashes that are independent of the given ones and of those for any other salt."""
    with np.errstate(over="ignore"):
        return _mix.py_func(hashes + (np.asarray(salt).astype(np.uint64) + np.uint64(1)) * GOLDEN)


def add_numbers(
    hashes: np.ndarray, numbers: Matrix, salts: np.ndarray, with_zeros: bool = False
) -> None:
    """Add numbers to the hashes. Zeros add nothing, so a sparse row and a dense row agree."""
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
    # Adding 0.0 turns −0 into 0.
    bits = _MISSING if value != value else np.float64(value + 0.0).view(np.uint64)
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
    """Tell whether all hashes differ. Sorting shows this several times faster than a hash table."""
    ordered = np.sort(hashes)
    return bool((ordered[1:] != ordered[:-1]).all())


def repeats_by_nature(rows: Rows, schema: Schema, content: np.ndarray) -> np.ndarray:
    """Mark the rows that equal another row by chance, as in a table of a few categories.

    The probability of a row is estimated as the product of the frequencies of its cells. This is
    too low for correlated columns, so a lower probability is enough for a very frequent row.
    """
    if all_differ(content):
        return np.zeros(len(content), dtype=bool)
    codes = pd.factorize(content)[0]
    copies = np.bincount(codes)[codes]
    expected = np.where(copies > 1, float(len(codes)), 0.0)
    if sparse.issparse(rows.numbers):
        expected *= _probability_of_pattern(rows.numbers)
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


def _probability_of_pattern(numbers: sparse.csr_matrix) -> np.ndarray:
    filled = numbers != 0
    share = (np.asarray(filled.sum(axis=0)).ravel() + 0.5) / (numbers.shape[0] + 1)
    return np.exp(filled @ np.log(share / (1 - share)) + np.log(1 - share).sum())
