"""The distinct texts of many columns, with how often each occurs.

A check, such as whether a text is a number, then runs once on the distinct texts of a whole block,
and gives a count for every column.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from mlknn_mlflow.schema.blocks import Block, factorize_keys
from mlknn_mlflow.schema.cells import MISSING_MARKS_AMONG_VALUES, as_text, spread_sample

SAMPLE_CELLS = 1_000
"""The number of non-missing cells that are sampled from each column."""


class Profile(NamedTuple):
    """Each entry says how often one text occurs in one column. Missing values have no entry."""

    texts: pd.Series
    columns: np.ndarray
    places: np.ndarray
    """Each entry's position in `texts`."""
    counts: np.ndarray
    n_columns: int

    @classmethod
    def of(cls, codes: Sequence[np.ndarray] | np.ndarray, texts: pd.Series) -> Self:
        """Build a profile from each column's positions in `texts`, with −1 for a missing value."""
        columns = np.repeat(np.arange(len(codes)), list(map(len, codes)))
        width = len(texts) + 1
        entries, keys = factorize_keys(columns * width + np.concatenate(codes) + 1)
        is_filled = keys % width > 0
        columns, places = np.divmod(keys[is_filled], width)
        whole = cls(texts, columns, places - 1, np.bincount(entries)[is_filled], len(codes))
        return whole.only(np.ones(len(codes), dtype=bool))

    def cells(self, mask: Any = None) -> np.ndarray:
        """Count each column's filled cells, or those whose text is marked in `mask`."""
        return self._count(self.counts, mask)

    def distinct(self, mask: Any = None) -> np.ndarray:
        """Count each column's distinct texts, or those that are marked in `mask`."""
        return self._count(np.ones(len(self.counts)), mask)

    def only(self, is_kept: np.ndarray) -> Self:
        """Keep only the marked columns, so that a check need not look at the others' texts."""
        entries = is_kept[self.columns]
        places, used = pd.factorize(self.places[entries])
        texts = self.texts.iloc[used].reset_index(drop=True)
        return type(self)(
            texts, self.columns[entries], places, self.counts[entries], self.n_columns
        )

    def texts_of(self, column: int) -> pd.Series:
        return self.texts.iloc[self.places[self.columns == column]]

    def _count(self, counts: np.ndarray, mask: Any) -> np.ndarray:
        weights = counts if mask is None else counts * np.asarray(mask)[self.places]
        return np.bincount(self.columns, weights, self.n_columns)


def profiles_of(block: Block) -> tuple[Profile, Profile]:
    """Profile all cells of a block, and a sample of each column's filled cells."""
    codes, values = block.distinct
    places, texts = pd.factorize(as_text(values, MISSING_MARKS_AMONG_VALUES))
    codes = places[codes]
    whole = Profile.of(codes, pd.Series(texts))
    if codes.shape[1] <= SAMPLE_CELLS:
        return whole, whole
    samples = [spread_sample(pd.Series(column[column >= 0]), SAMPLE_CELLS) for column in codes]
    return whole, Profile.of([sample.to_numpy() for sample in samples], pd.Series(texts))
