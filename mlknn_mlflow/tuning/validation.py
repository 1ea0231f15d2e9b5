"""The rows of a search, and the folds on which its trials are cross-validated."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import check_cv

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.splits import Split, forward_folds, stratified_folds, time_blocks
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.encoding import prepare
from mlknn_mlflow.neighbors.index import ALWAYS_EXACT_ROWS
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.rows import Rows
from mlknn_mlflow.scorers.search_space import are_few_labels
from mlknn_mlflow.tuning.learners import digest_of
from mlknn_mlflow.wording import counted

# Beyond either size, trials are screened on a sample. One of five folds still has 2,000 rows.
_LARGE_ROWS = 10_000
_LARGE_CELLS = 2_000_000  # This counts rows × labels.
# Screening needs exact neighbours, since only then does the graph of the largest k serve every k.
_FEWEST_SCREENING_ROWS, _MOST_SCREENING_ROWS = 1_000, ALWAYS_EXACT_ROWS
_ENOUGH_VALIDATION_ROWS = 20_000
_FEWEST_FOLDS = 2  # One fold would give no standard deviation.


class Splitter(str):
    """A splitter together with its name and digest, by which a search is stored and compared.

    A stored search holds only that text, so resuming it needs the splitter again.
    """

    _splitter: Any = None

    @classmethod
    def of(cls, given: Any) -> Splitter:
        if isinstance(given, str) and "#" in given:
            return given if isinstance(given, Splitter) else cls(given)
        try:
            splitter = check_cv(given)  # It also takes a list of (train, validation) pairs.
        except TypeError, ValueError:
            raise InputError(
                f"folds must be a whole number or a scikit-learn splitter, not {given!r}."
            ) from None
        named = cls(f"{type(given).__name__}#{digest_of(splitter)}")
        named._splitter = splitter
        return named

    @property
    def name(self) -> str:
        return self.partition("#")[0]

    def split(self, data: Dataset, seed: int) -> list[Split]:  # type: ignore[override]
        """Split the training rows. A splitter without a seed gets that of the search."""
        if self._splitter is None:
            raise InputError(f"This search was split by a {self.name}. Give the same folds again.")
        splitter = copy.deepcopy(self._splitter)
        if getattr(splitter, "random_state", seed) is None:
            splitter.random_state = seed
        y = data.labels
        if data.schema.multiclass:
            y = data.labels.indices
        elif are_few_labels(data.n_rows, data.n_labels):
            y = data.Y
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                splits = list(splitter.split(data.X, y, data.groups))
        except ValueError as error:
            raise InputError(f"{self.name} cannot split the training rows: {error}") from None
        if not splits:
            raise InputError(f"{self.name} gives no folds.")
        return [(self._rows(train, data), self._rows(held, data)) for train, held in splits]

    def _rows(self, selection: Any, data: Dataset) -> np.ndarray:
        try:
            rows = np.arange(data.n_rows)[selection]
        except IndexError:
            raise InputError(
                f"{self.name} names rows beyond the {data.n_rows:,} training rows.\n"
                "Split only those rows, or train on all rows with test_size=0."
            ) from None
        if not len(rows):
            raise InputError(f"{self.name} gives a fold without training or validation rows.")
        return rows

    def leak_note(self, folds: Sequence[Split], groups: np.ndarray | None) -> str | None:
        """Warn if the folds separate rows that our own folds would keep together."""
        if groups is None:
            return None
        codes = pd.factorize(groups)[0]
        if not any(np.isin(codes[held], codes[train]).any() for train, held in folds):
            return None
        return (
            f"{self.name} puts duplicate rows, or rows of one group, on both sides of a fold. The "
            "cross-validated scores are then too high. GroupKFold keeps such rows together."
        )


@dataclass(frozen=True, eq=False)
class Validation:
    """Everything that a worker needs in order to score a trial or to refit the winner."""

    schema: Schema
    rows: Rows
    """The training rows, which are tokenised and embedded once for all folds and trials."""
    labels: sparse.csr_array
    groups: np.ndarray | None
    times: np.ndarray | None
    test_rows: Rows
    folds: Sequence[Split]
    sample: Split | None = None
    """A part of one fold, on which trials are screened if the data is large."""

    @classmethod
    def of(cls, data: Dataset, folds: int | Splitter, seed: int, decides: bool = True) -> Self:
        """Split the training rows. Large data needs fewer folds if the scores decide nothing."""
        if isinstance(folds, Splitter):
            splits = folds.split(data, seed)
        elif data.times is None:
            splits = stratified_folds(data.labels, folds, seed, data.groups)
        else:
            splits = forward_folds(data.times, folds, data.groups)
        sample = None
        if data.n_rows > _LARGE_ROWS or data.n_rows * data.n_labels > _LARGE_CELLS:
            sample = _screening_sample(splits[0], data.n_labels, seed)
            if not isinstance(folds, Splitter):
                splits = _enough(splits) if decides else splits[-_FEWEST_FOLDS:]
        schema = data.schema
        rows, test_rows = (prepare(convert_rows(X, schema), schema) for X in (data.X, data.X_test))
        return cls(schema, rows, data.labels, data.groups, data.times, test_rows, splits, sample)

    @property
    def screening_rows(self) -> int | None:
        return len(self.sample[0]) if self.sample else None

    @property
    def fewest_rows(self) -> int:
        """The training rows of the smallest fit."""
        return min(len(train) for train, _ in filter(None, [*self.folds, self.sample]))

    @property
    def screening_note(self) -> str | None:
        if not self.sample:
            return None
        return (
            f"Trials are screened on {self.screening_rows:,} rows. The best ones are then "
            f"validated on {sum(len(held) for _, held in self.folds):,} rows, in "
            f"{counted(len(self.folds), 'fold')}."
        )

    def fit_groups(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray | None:
        """Give the `groups` for a fit on these rows. Rows that are close in time form a group."""
        groups = None if self.groups is None else self.groups[rows]
        if self.times is not None:
            groups = time_blocks(self.times[rows], groups)
        return None if groups is None or len(pd.unique(groups)) < 2 else groups


def _screening_sample(fold: Split, n_labels: int, seed: int) -> Split:
    size = max(_FEWEST_SCREENING_ROWS, min(_MOST_SCREENING_ROWS, _LARGE_CELLS // n_labels))
    random = np.random.default_rng(seed)
    train, held = (np.sort(random.permutation(rows)[:size]) for rows in fold)
    return train, held


def _enough(folds: Sequence[Split]) -> list[Split]:
    """Keep as many of the last folds as it takes to validate on enough rows.

    Each further fold would cost a fit on nearly all rows, and would hardly sharpen the score.
    """
    validated = np.cumsum([len(held) for _, held in reversed(folds)])
    needed = int(np.searchsorted(validated, _ENOUGH_VALIDATION_ROWS)) + 1
    return list(folds[-max(needed, _FEWEST_FOLDS) :])
