"""Columns that would give the answer away: row ids, and copies of the labels."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from mlknn_mlflow.data.labels import Labels
from mlknn_mlflow.data.tags import read_tags, tag_key
from mlknn_mlflow.schema.cells import as_text, spread_sample
from mlknn_mlflow.schema.numbers import is_numeric, looks_numeric, truth_values

_ROW_ID_NAME = re.compile(
    r"(?i:_?id|uuid|guid|idx|index|level_0|row[ _]?(id|no|num|number|names?)"
    r"|unnamed: 0(\.\d+)?|#)"
)
_KEY_NAME = re.compile(r".*([a-z]I[dD]|(?i:(^|[\W_])(id|uuid|key|no|nr|row)\.?))|(?i:id[\W_].*)")
# With fewer rows, a real feature may count up or never repeat by chance.
_ENOUGH_ROWS = 10


def is_named_like_id(name: str) -> bool:
    return bool(_ROW_ID_NAME.fullmatch(name) or _KEY_NAME.fullmatch(name))


def is_row_id(name: str, values: pd.Series) -> bool:
    """By its name and its values; by values alone only where they count rows or never repeat."""
    if values.dtype.kind in "bMm":
        return False
    if is_numeric(values):
        return _is_numeric_id(name, values.to_numpy(dtype=np.float64, na_value=np.nan))
    text = as_text(spread_sample(values)).dropna()
    if len(text) and text.str.fullmatch(r"-?\d{1,15}(\.0)?").all():
        return _is_numeric_id(name, pd.to_numeric(as_text(values), errors="coerce").to_numpy())
    if text.empty or (text.str.contains("[.,]") & looks_numeric(text)).mean() > 0.5:
        return False
    return is_named_like_id(name) and _named_id(name, as_text(values).dropna())


def is_unique_code(categories: pd.Series) -> bool:
    """A category that (almost) no two rows share tells rows apart and nothing else."""
    filled = categories.dropna()
    return len(filled) >= _ENOUGH_ROWS and filled.nunique() > 0.95 * len(filled)


def _named_id(name: str, filled: pd.Series) -> bool:
    if _ROW_ID_NAME.fullmatch(name):
        return filled.nunique() > min(2, len(filled) - 1)
    return bool(_KEY_NAME.fullmatch(name)) and filled.nunique() > len(filled) / 2


def _is_numeric_id(name: str, numbers: np.ndarray) -> bool:
    if any((part > np.floor(part)).any() for part in (numbers[:100], numbers)):
        return False
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) and _named_id(name, pd.Series(numbers)):
        return True
    if len(numbers) < _ENOUGH_ROWS:
        return False
    steps = np.diff(numbers)
    if (steps > 0).all() or (steps < 0).all():
        return True
    # A shuffled or filtered index never repeats, where so many measurements so close would.
    expected_repeats = len(numbers) ** 2 / (2 * (np.ptp(numbers) + 1))
    return bool(10 <= expected_repeats <= len(numbers) / 2 and pd.Index(numbers).is_unique)


class LabelCopies:
    """Recognises a column that says what the labels say, in another form."""

    def __init__(self, labels: Labels) -> None:
        self._Y = labels.Y
        self._positions = {tag_key(name): i for i, name in enumerate(labels.names)}
        self._sample = spread_sample(pd.Series(range(len(labels.Y))), 2000).to_numpy()
        self._sampled_Y = labels.Y[self._sample].astype(bool)

    @cached_property
    def _counts(self) -> np.ndarray:
        return self._Y.sum(axis=0)

    @cached_property
    def _label_sets(self) -> np.ndarray:
        return np.unique(np.packbits(self._sampled_Y, axis=1), axis=0, return_inverse=True)[1]

    @cached_property
    def _labels_per_row(self) -> np.ndarray:
        return self._sampled_Y.sum(axis=1)

    def include(self, name: str, values: pd.Series) -> bool:
        sample = values.iloc[self._sample]
        if not is_numeric(sample):
            if self._lists_the_labels(sample):
                return True
            sample = as_text(sample).str.lower()
        codes, distinct = pd.factorize(sample, use_na_sentinel=False)
        if len(distinct) <= 3 and self._marks_one_label(name, truth_values(values).to_numpy()):
            return True
        if not 1 < len(distinct) <= len(sample) / 3:
            return False
        counts_labels = is_numeric(sample) and np.array_equal(sample, self._labels_per_row)
        return counts_labels or self._codes_the_label_sets(codes, len(distinct))

    def _marks_one_label(self, name: str, truth: np.ndarray) -> bool:
        if np.isinf(truth).any() or (truth > 1).any():
            return False
        marked = truth == 1
        words = re.split(r"[\W_]+", name, maxsplit=1)
        if any(self._agrees(tag, marked, self._Y) for tag in (name, words[-1])):
            return True
        # Without its name to go by, a copy is exact and too large to be chance.
        return any(
            np.array_equal(self._Y[:, label], rows)
            for rows in (marked, ~marked)
            if min(marked.sum(), (~marked).sum()) >= 3
            for label in np.flatnonzero(self._counts == rows.sum())
        )

    def _agrees(self, tag: str, rows: np.ndarray, Y: np.ndarray) -> bool:
        """Whether these are the rows of the label of that name, but for a few slips."""
        label = self._positions.get(tag_key(tag))
        return label is not None and 0 < rows.sum() >= 10 * (Y[:, label] != rows).sum()

    def _lists_the_labels(self, sample: pd.Series) -> bool:
        if len(sample) < _ENOUGH_ROWS // 2:  # so few rows agree by chance
            return False
        glance = read_tags(sample[:50])
        if len(glance.names) > 2 * self._Y.shape[1] + 40:  # text, or measurements
            return False
        tags = read_tags(sample)
        if len(tags.names) > len(sample) / 2 + self._Y.shape[1]:
            return False
        columns = tags.matrix.toarray().T.astype(bool)
        labels = [rows.tobytes() for rows in self._sampled_Y.T if rows.any()]
        named = sum(
            self._agrees(tag, rows, self._sampled_Y)
            for tag, rows in zip(tags.names, columns, strict=True)
        )
        return named >= len(labels) / 2 or set(labels) <= {rows.tobytes() for rows in columns}

    def _codes_the_label_sets(self, codes: np.ndarray, n_codes: int) -> bool:
        """One code for each set of labels, like a class's number beside its name."""
        if n_codes != self._label_sets.max() + 1:
            return False
        return len(np.unique(self._label_sets * n_codes + codes)) == n_codes
