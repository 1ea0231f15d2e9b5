"""Find leaks, which are feature columns that repeat the labels in another form."""

import re
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.tags import read_tags
from mlknn_mlflow.schema.blocks import Block, factorize_keys
from mlknn_mlflow.schema.cells import as_text, spread_sample
from mlknn_mlflow.schema.labels import Labels, label_set_codes
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.schema.numbers import is_numeric, truth_values

# A leak may differ from its label in this share of the label's rows.
_MISTAKES, _SUSPICIOUS = 0.02, 0.1
_SAMPLE_ROWS = 2_000
_FEWEST_MARKED_ROWS = 3
# Prose and measurements show themselves within a few rows, by far more tags than there are labels.
_FIRST_ROWS, _SPARE_TAGS = 50, 40
_FEWEST_ROWS_PER_CODE = 3
_FEWEST_ROWS = 5  # Fewer rows than this can agree by chance.


class Likeness(Enum):
    NONE = auto()
    CLOSE = auto()
    """The column may be a leak, or a valid feature such as last year's purchases."""
    COPY = auto()
    """The column repeats the labels, and has their name or the name of their column."""


class Signs(NamedTuple):
    """What a sample of the rows shows about one column."""

    codes_labels: bool
    """It holds the number of a row's labels, or one code for each set of labels."""
    may_list_labels: bool
    may_mark_a_label: bool


class LeakFinder:
    """`signs` screens a whole block of columns, and `likeness` looks closely at one of them."""

    def __init__(self, labels: Labels) -> None:
        self._whole = labels.matrix.tocsc()
        self._positions = {name_key(name): i for i, name in enumerate(labels.names)}
        self.sample = spread_sample(
            pd.Series(range(labels.matrix.shape[0])), _SAMPLE_ROWS
        ).to_numpy()
        self._sampled = labels.matrix[self.sample].tocsc()
        self._used = np.flatnonzero(np.diff(self._sampled.indptr)).tolist()
        tag_columns = labels.columns if labels.are_tags else []
        self._label_words = {
            "label",
            "target",
            *(word for name in tag_columns for word in _words(name)),
        }

    @cached_property
    def _label_sets(self) -> np.ndarray:
        """The number of each sampled row's set of labels, which is the same for every block."""
        return label_set_codes(self._sampled)

    def signs(self, block: Block) -> list[Signs]:
        """Screen a block that holds the rows of `sample`."""
        codes, values = block.distinct
        truth = truth_values(values).to_numpy()[codes]
        are_numbers = is_numeric(values)
        if not are_numbers:  # Letter case and spaces do not count.
            codes = pd.factorize(as_text(values).str.lower(), use_na_sentinel=False)[0][codes]
        levels, keys = factorize_keys(
            (codes + len(values) * np.arange(len(codes))[:, None]).ravel()
        )
        levels, owners = levels.reshape(codes.shape), keys // len(values)

        sets = self._label_sets
        follows_sets = (levels == levels[:, np.unique(sets, return_index=True)[1][sets]]).all(
            axis=1
        )
        n_levels = np.bincount(owners)
        is_count = are_numbers & (truth == self._sampled.sum(axis=1)).all(axis=1)
        codes_labels = follows_sets & (is_count | (n_levels == sets.max() + 1))
        codes_labels &= (n_levels > 1) & (n_levels <= len(sets) / _FEWEST_ROWS_PER_CODE)
        may_list = np.zeros(len(codes), dtype=bool)
        if not are_numbers and len(sets) >= _FEWEST_ROWS:
            may_list = self._predict_labels(levels, owners)
        columns = (codes_labels, may_list, self._may_mark_a_label(truth))
        return [Signs(*signs) for signs in np.column_stack(columns).tolist()]

    def _predict_labels(self, levels: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Mark the columns from which half the labels nearly follow, as they do from a list."""
        n_columns, n_rows = levels.shape
        parts = np.ones(levels.size, np.int32), levels.T.ravel(), np.arange(n_rows + 1) * n_columns
        one_hot = sparse.csr_array(parts, shape=(n_rows, len(owners)))
        together = (one_hot.T @ self._sampled).tocoo()
        # The best guess gives a label to those levels whose rows mostly have it.
        gains = np.maximum(2 * together.data - np.bincount(levels.ravel())[together.row], 0)
        shape = n_columns, self._sampled.shape[1]
        saved = sparse.csr_array((gains, (owners[together.row], together.col)), shape=shape).tocoo()
        uses = np.diff(self._sampled.indptr)[saved.col]
        mistakes = uses - saved.data
        follows = mistakes <= _SUSPICIOUS * (uses + mistakes)
        return np.bincount(saved.row, follows, n_columns) >= len(self._used) / 2

    def _may_mark_a_label(self, truth: np.ndarray) -> np.ndarray:
        """Mark the yes/no columns whose rows, or all the other rows, hash like a label's rows."""
        is_yes_or_no = ~((np.abs(truth) != 1) & (np.abs(truth) > 0)).any(axis=1)
        marks = np.random.default_rng(0).integers(2**32, size=truth.shape[1])
        of_labels = marks @ self._sampled
        hashes = (truth[is_yes_or_no] == 1) @ marks
        is_yes_or_no[is_yes_or_no] = np.isin(hashes, [*of_labels, *(marks.sum() - of_labels)])
        return is_yes_or_no

    def is_a_label(self, name: str) -> bool:
        return name_key(name) in self._positions

    def is_named_like_a_label(self, name: str) -> bool:
        return self.is_a_label(name) or self.is_a_label(_without_prefix(name))

    def likeness(self, name: str, values: pd.Series, signs: Signs) -> Likeness:
        sample = values if len(values) == len(self.sample) else values.iloc[self.sample]
        marked, prefixed = self._marked_rows(values, sample), _without_prefix(name)
        tags = self._tag_columns(sample) if signs.may_list_labels else {}
        if (
            self._agrees(name, marked, self._whole, _MISTAKES)
            or self._agrees(prefixed, marked, self._whole, 0)
            or self._lists_by_name(tags, _MISTAKES)
        ):
            return Likeness.COPY
        if self._marks_a_label(marked) or self._renames_labels(tags) or signs.codes_labels:
            is_named_so = not self._label_words.isdisjoint(_words(name))
            return Likeness.COPY if is_named_so else Likeness.CLOSE
        is_close = self._lists_by_name(tags, _SUSPICIOUS) or any(
            self._agrees(tag, marked, self._whole, _SUSPICIOUS) for tag in (name, prefixed)
        )
        return Likeness.CLOSE if is_close else Likeness.NONE

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.diff(self._whole.indptr)

    def _marked_rows(self, values: pd.Series, sample: pd.Series) -> np.ndarray | None:
        """Return the rows in which a yes/no column says yes."""
        for cells in (values,) if sample is values else (sample, values):
            truth = (cells if cells.dtype == np.float64 else truth_values(cells)).to_numpy()
            if ((np.abs(truth) != 1) & (np.abs(truth) > 0)).any():
                return None
        return truth == 1

    def _agrees(
        self, tag: str, rows: np.ndarray | None, labels: sparse.csc_array, tolerance: float
    ) -> bool:
        if rows is None or (label := self._positions.get(name_key(tag))) is None or not rows.any():
            return False
        return bool(_disagreements(labels, label, rows) <= tolerance * rows.sum())

    def _tag_columns(self, sample: pd.Series) -> dict[str, np.ndarray]:
        """Return the rows of each tag, if the cells can be read as tags."""
        with suppress(InputError):
            if len(read_tags(sample[:_FIRST_ROWS]).names) <= 2 * self._whole.shape[1] + _SPARE_TAGS:
                tags = read_tags(sample)
                if len(tags.names) <= len(sample) / 2 + self._whole.shape[1]:
                    return dict(zip(tags.names, tags.matrix.toarray().T > 0, strict=True))
        return {}

    def _lists_by_name(self, tags: dict[str, np.ndarray], tolerance: float) -> bool:
        named = sum(self._agrees(tag, rows, self._sampled, tolerance) for tag, rows in tags.items())
        return named > 0 and named >= len(self._used) / 2

    def _marks_a_label(self, marked: np.ndarray | None) -> bool:
        """Tell whether the marked rows, or all other rows, match a label too well for chance."""
        if marked is None or min(marked.sum(), (~marked).sum()) < _FEWEST_MARKED_ROWS:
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


def _rows_of(labels: sparse.csc_array, label: int) -> np.ndarray:
    return labels.indices[labels.indptr[label] : labels.indptr[label + 1]]


def _disagreements(labels: sparse.csc_array, label: int, is_marked: np.ndarray) -> int:
    rows = _rows_of(labels, label)
    return len(rows) + is_marked.sum() - 2 * is_marked[rows].sum()


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W\d_]{3,}", name.lower())}


def _without_prefix(name: str) -> str:
    """Give `sea` for `is_sea` or `tag_sea`."""
    return re.split(r"[\W_]+", name, maxsplit=1)[-1]
