"""Rows that are equal by chance, and so are no copies of each other."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import pdtrc

from mlknn_mlflow.schema.columns import Schema
from mlknn_mlflow.schema.rows import Rows

_FEW_VALUES = 50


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
    columns = [] if sparse.issparse(rows.numbers) else [(False, each) for each in rows.numbers.T]
    for column, values in zip(schema.other_features, rows.others, strict=True):
        if column.kind in ("vector", "image"):
            return np.zeros(len(codes), dtype=bool)
        columns += [] if column.kind == "date" else [(column.kind == "category", values)]
    for is_category, values in columns:
        if expected.max() < 0.01:
            break
        cells, levels = pd.factorize(values, use_na_sentinel=False)
        # A measurement or a sentence is not common just because this row was copied.
        own = 0 if is_category or len(levels) <= _FEW_VALUES else copies
        expected *= (np.bincount(cells)[cells] - own) / len(codes)
    is_likely = pdtrc(np.maximum(copies - 2, 0), expected) > 0.02  # to have so many equals
    return ((expected >= 0.2) & is_likely) | ((copies >= 10) & (expected >= 0.01))


def _chance_of_pattern(numbers: sparse.csr_matrix) -> np.ndarray:
    filled = numbers != 0
    share = (np.asarray(filled.sum(axis=0)).ravel() + 0.5) / (numbers.shape[0] + 1)
    return np.exp(filled @ np.log(share / (1 - share)) + np.log(1 - share).sum())
