"""Columns that say what the labels say, in another form."""

import re
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.labels import Labels
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import as_text, once_per_level, spread_sample
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.schema.numbers import is_numeric, truth_values
from mlknn_mlflow.schema.tags import label_set_codes, read_tags

# The share of a label's rows in which a column may differ from it.
_SLIPS, _SUSPICIOUS = 0.02, 0.1
_FEWEST_ROWS = 5  # fewer agree by chance


class Likeness(Enum):
    NONE = auto()
    CLOSE = auto()
    """It may be a leak, or a fine feature such as last year's purchases."""
    COPY = auto()
    """The labels over again, under their own names or under that of their column."""


class LabelCopies:
    def __init__(self, labels: Labels) -> None:
        self._whole = labels.matrix.tocsc()
        self._positions = {name_key(name): i for i, name in enumerate(labels.names)}
        self._sample = spread_sample(pd.Series(range(labels.matrix.shape[0])), 2000).to_numpy()
        self._sampled = labels.matrix[self._sample].tocsc()
        self._used = np.flatnonzero(np.diff(self._sampled.indptr)).tolist()
        own = labels.columns if labels.are_tags else []
        self._label_words = {"label", "target", *(word for name in own for word in _words(name))}

    def likeness(self, name: str, values: pd.Series) -> Likeness:
        sample = values if len(values) == len(self._sample) else values.iloc[self._sample]
        marked, tags = self._marked_rows(values, sample), self._tag_columns(sample)
        prefixed = re.split(r"[\W_]+", name, maxsplit=1)[-1]  # is_sea, tag_sea
        if (
            self._agrees(name, marked, self._whole, _SLIPS)
            or self._agrees(prefixed, marked, self._whole, 0)
            or self._lists_by_name(tags, _SLIPS)
        ):
            return Likeness.COPY
        if self._marks_a_label(marked) or self._renames_labels(tags) or self._codes_labels(sample):
            is_named_so = not self._label_words.isdisjoint(_words(name))
            return Likeness.COPY if is_named_so else Likeness.CLOSE
        is_close = self._lists_by_name(tags, _SUSPICIOUS) or any(
            self._agrees(tag, marked, self._whole, _SUSPICIOUS) for tag in (name, prefixed)
        )
        return Likeness.CLOSE if is_close else Likeness.NONE

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.diff(self._whole.indptr)

    @cached_property
    def _labels_per_row(self) -> np.ndarray:
        return self._sampled.sum(axis=1)

    @cached_property
    def _label_sets(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each set of labels, and each row's set."""
        sets = label_set_codes(self._sampled)
        return np.unique(sets, return_index=True)[1], sets

    def _marked_rows(self, values: pd.Series, sample: pd.Series) -> np.ndarray | None:
        """The rows that a yes/no column marks."""
        for cells in (values,) if sample is values else (sample, values):
            truth = (cells if cells.dtype == np.float64 else truth_values(cells)).to_numpy()
            if ((np.abs(truth) != 1) & (np.abs(truth) > 0)).any():
                return None
        return truth == 1

    def _agrees(
        self, tag: str, rows: np.ndarray | None, labels: sparse.csc_array, slack: float
    ) -> bool:
        if rows is None or (label := self._positions.get(name_key(tag))) is None or not rows.any():
            return False
        return bool(_disagreements(labels, label, rows) <= slack * rows.sum())

    def _tag_columns(self, sample: pd.Series) -> dict[str, np.ndarray]:
        """The rows of each tag, if the cells could be tags."""
        if is_numeric(sample) or len(sample) < _FEWEST_ROWS:
            return {}
        are_words = isinstance(sample.dtype, pd.StringDtype | pd.CategoricalDtype)
        if are_words and not self._tells_labels(sample):  # reading tags is slow
            return {}
        with suppress(InputError):
            # Text and measurements show themselves within a few rows.
            if len(read_tags(sample[:50]).names) <= 2 * self._whole.shape[1] + 40:
                tags = read_tags(sample)
                if len(tags.names) <= len(sample) / 2 + self._whole.shape[1]:
                    return dict(zip(tags.names, tags.matrix.toarray().T > 0, strict=True))
        return {}

    def _tells_labels(self, sample: pd.Series) -> bool:
        """Whether half the labels nearly follow from the cell, as they do from a list of them."""
        codes = pd.factorize(sample.array, use_na_sentinel=False)[0]
        counts = np.diff(self._sampled.indptr)
        labels = np.repeat(np.arange(len(counts)), counts)
        pairs, together = np.unique(
            labels * len(codes) + codes[self._sampled.indices], return_counts=True
        )
        # The best guess gives a label to those cells whose rows mostly have it.
        gains = np.maximum(2 * together - np.bincount(codes)[pairs % len(codes)], 0)
        mistakes = counts - np.bincount(pairs // len(codes), gains, len(counts))
        is_told = mistakes <= _SUSPICIOUS * (counts + mistakes)
        return bool(is_told[self._used].sum() >= len(self._used) / 2)

    def _lists_by_name(self, tags: dict[str, np.ndarray], slack: float) -> bool:
        named = sum(self._agrees(tag, rows, self._sampled, slack) for tag, rows in tags.items())
        return named > 0 and named >= len(self._used) / 2

    def _marks_a_label(self, marked: np.ndarray | None) -> bool:
        """Whether the marked rows, or all others, are those of a label, and too many for chance."""
        if marked is None or min(marked.sum(), (~marked).sum()) < 3:
            return False
        return any(
            not _disagreements(self._whole, label, rows)
            for rows in (marked, ~marked)
            for label in np.flatnonzero(self._counts == rows.sum()).tolist()
        )

    def _renames_labels(self, tags: dict[str, np.ndarray]) -> bool:
        renamed = {tuple(np.flatnonzero(rows)) for rows in tags.values()}
        return bool(renamed) and all(
            tuple(_rows_of(self._sampled, label)) in renamed for label in self._used
        )

    def _codes_labels(self, sample: pd.Series) -> bool:
        """Whether it holds the number of a row's labels, or one code for each set of them."""
        if sample.dtype == np.float64:
            cells = np.fmin(sample.to_numpy(), np.inf)  # so that one gap equals another
        else:
            cells = _comparable(sample).array.factorize()[0]
        first_rows, sets = self._label_sets
        if (cells != cells[first_rows][sets]).any():
            return False
        n_distinct = len(np.unique(cells))
        is_count = is_numeric(sample) and np.array_equal(truth_values(sample), self._labels_per_row)
        return 1 < n_distinct <= len(sample) / 3 and (is_count or n_distinct == len(first_rows))


@once_per_level
def _comparable(values: pd.Series) -> pd.Series:
    return values if is_numeric(values) else as_text(values).str.lower()


def _rows_of(labels: sparse.csc_array, label: int) -> np.ndarray:
    return labels.indices[labels.indptr[label] : labels.indptr[label + 1]]


def _disagreements(labels: sparse.csc_array, label: int, is_marked: np.ndarray) -> int:
    rows = _rows_of(labels, label)
    return len(rows) + is_marked.sum() - 2 * is_marked[rows].sum()


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]{3,}", name.lower())}
