"""Columns that say what the labels say, in another form."""

import re
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from mlknn_mlflow.data.labels import Labels
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import as_text, spread_sample
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.schema.numbers import is_numeric, truth_values
from mlknn_mlflow.schema.tags import read_tags

# The share of a label's rows in which a column may differ from it.
_SLIPS, _SUSPICIOUS = 0.02, 0.1
_FEWEST_ROWS = 5  # fewer agree by chance


class LabelCopies:
    def __init__(self, labels: Labels) -> None:
        self._Y = labels.Y
        self._positions = {name_key(name): i for i, name in enumerate(labels.names)}
        self._sample = spread_sample(pd.Series(range(len(labels.Y))), 2000).to_numpy()
        self._sampled_Y = labels.Y[self._sample].astype(bool)
        own = labels.columns if labels.are_tags else []
        self._label_words = {"label", "target", *(word for name in own for word in _words(name))}

    def is_copy(self, name: str, values: pd.Series) -> bool:
        """The labels over again, under their own names or under that of their column."""
        sample = values.iloc[self._sample]
        if (marked := self._marked_rows(values, sample)) is not None:
            prefixed = re.split(r"[\W_]+", name, maxsplit=1)[-1]  # is_sea, tag_sea
            if self._agrees(name, marked, self._Y, _SLIPS):
                return True
            if self._agrees(prefixed, marked, self._Y, 0):
                return True
        if self._lists_by_name(self._tag_columns(sample), _SLIPS):
            return True
        return not self._label_words.isdisjoint(_words(name)) and self._follows_exactly(values)

    def looks_too_good(self, name: str, values: pd.Series) -> bool:
        """It may be a leak, or a fine feature such as last year's purchases."""
        sample = values.iloc[self._sample]
        marked = self._marked_rows(values, sample)
        prefixed = re.split(r"[\W_]+", name, maxsplit=1)[-1]
        return (
            marked is not None
            and any(self._agrees(tag, marked, self._Y, _SUSPICIOUS) for tag in (name, prefixed))
        ) or (
            self._lists_by_name(self._tag_columns(sample), _SUSPICIOUS)
            or self._follows_exactly(values)
        )

    @cached_property
    def _counts(self) -> np.ndarray:
        return self._Y.sum(axis=0)

    @cached_property
    def _label_sets(self) -> np.ndarray:
        return np.unique(np.packbits(self._sampled_Y, axis=1), axis=0, return_inverse=True)[1]

    def _marked_rows(self, values: pd.Series, sample: pd.Series) -> np.ndarray | None:
        """The rows that a yes/no column marks."""
        if not truth_values(sample[:200]).dropna().isin((0, 1, -1)).all():
            return None
        truth = truth_values(values).to_numpy()
        return None if (np.abs(truth) > 1).any() else truth == 1

    def _agrees(self, tag: str, rows: np.ndarray, Y: np.ndarray, slack: float) -> bool:
        label = self._positions.get(name_key(tag))
        if label is None or not rows.any():
            return False
        return bool((Y[:, label] != rows).sum() <= slack * rows.sum())

    def _tag_columns(self, sample: pd.Series) -> dict[str, np.ndarray]:
        """The rows of each tag, if the cells could be tags."""
        if is_numeric(sample) or len(sample) < _FEWEST_ROWS:
            return {}
        with suppress(InputError):
            # Text and measurements show themselves within a few rows.
            if len(read_tags(sample[:50]).names) <= 2 * self._Y.shape[1] + 40:
                tags = read_tags(sample)
                if len(tags.names) <= len(sample) / 2 + self._Y.shape[1]:
                    return dict(zip(tags.names, tags.matrix.toarray().T > 0, strict=True))
        return {}

    def _lists_by_name(self, tags: dict[str, np.ndarray], slack: float) -> bool:
        named = sum(self._agrees(tag, rows, self._sampled_Y, slack) for tag, rows in tags.items())
        return named > 0 and named >= self._sampled_Y.any(axis=0).sum() / 2

    def _follows_exactly(self, values: pd.Series) -> bool:
        """One label or its opposite, the labels renamed, their number, or a code for each set."""
        sample = values.iloc[self._sample]
        marked = self._marked_rows(values, sample)
        if marked is not None and min(marked.sum(), (~marked).sum()) >= 3:
            for rows in (marked, ~marked):
                alike = np.flatnonzero(self._counts == rows.sum())
                if any(np.array_equal(self._Y[:, label], rows) for label in alike):
                    return True
        renamed = {rows.tobytes() for rows in self._tag_columns(sample).values()}
        if renamed and all(rows.tobytes() in renamed for rows in self._sampled_Y.T if rows.any()):
            return True
        cells = sample if is_numeric(sample) else as_text(sample).str.lower()
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        if not 1 < len(distinct) <= len(sample) / 3:
            return False
        if is_numeric(sample) and np.array_equal(sample, self._sampled_Y.sum(axis=1)):
            return True
        pairs = np.unique(self._label_sets * len(distinct) + codes)
        return len(pairs) == len(distinct) == self._label_sets.max() + 1


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]{3,}", name.lower())}
