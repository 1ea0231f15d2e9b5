"""A scikit-learn splitter that the user gives in place of a number of folds."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.splits import Split
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.scorers.search_space import are_few_labels
from mlknn_mlflow.tuning.learners import digest_of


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
