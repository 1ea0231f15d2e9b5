"""Cross-validation on fixed folds, whose expensive stages are computed once for all trials."""

import copy
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mlknn_mlflow.data import Dataset, take_rows
from mlknn_mlflow.data.splits import Split, time_blocks
from mlknn_mlflow.estimators import MLkNNClassifier, MultiLabelClassifier
from mlknn_mlflow.estimators.memo import Cache, Memo
from mlknn_mlflow.estimators.scoring import score_verdict
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.neighbors import Graph
from mlknn_mlflow.neighbors.index import ALWAYS_EXACT_ROWS
from mlknn_mlflow.threads import run_parallel

CACHE_BYTES = 1_500_000_000
# Only an exact graph at the largest k is also the graph at every smaller one.
_LARGE_ROWS = ALWAYS_EXACT_ROWS
_LARGE_CELLS = 2_000_000  # rows × labels
_FEWEST_SCREENING_ROWS = 1_000

SAMPLE, REFIT = -1, -2
"""Beside the folds' numbers: the screening split, and all training rows with the test rows."""

Graphs = tuple[Graph, Graph]
"""The neighbours of a split's training rows, and of its held rows."""


class Scores(NamedTuple):
    mean: dict[str, float]
    spread: dict[str, float]
    """Standard deviations over the folds. Both skip folds in which a metric is undefined."""

    @classmethod
    def of(cls, folds: Sequence[dict[str, float]]) -> "Scores":
        mean, spread = {}, {}
        for name in folds[0]:
            values = [fold[name] for fold in folds if not math.isnan(fold[name])]
            mean[name] = statistics.fmean(values) if values else math.nan
            squares = sum((value - mean[name]) ** 2 for value in values)
            spread[name] = math.sqrt(squares / (len(values) - 1)) if len(values) > 1 else math.nan
        return cls(mean, spread)


NO_SCORES = Scores(dict.fromkeys(METRICS, np.nan), dict.fromkeys(METRICS, np.nan))


class Validation:
    """Stages are kept for the `sample` if there is one, and else for the folds.

    `depth` is how many neighbours each kept graph holds.
    """

    def __init__(
        self, data: Dataset, folds: Sequence[Split], sample: Split | None = None, depth: int = 0
    ) -> None:
        self.data, self.folds, self.sample = data, folds, sample
        self._depth, self._cache = depth, Cache(CACHE_BYTES)

    def with_cache(self, max_bytes: int) -> Self:
        other = copy.copy(self)
        other._cache = Cache(max_bytes)
        return other

    def splits(self, screening: bool) -> Sequence[int]:
        return [SAMPLE] if screening else range(len(self.folds))

    def is_large(self, split: int) -> bool:
        return self.sample is not None and split != SAMPLE

    def score(self, model: MultiLabelClassifier, screening: bool = False) -> Scores:
        splits = self.splits(screening)
        run = map if self.is_large(splits[0]) else run_parallel  # a large fold needs the memory
        return Scores.of(list(run(lambda split: self.score_split(model, split), splits)))

    def score_split(
        self, model: MultiLabelClassifier, split: int, *shares: Graphs
    ) -> dict[str, float]:
        """`shares` are all those of `find_share`, or none."""
        X, Y, model = self.data.X, self.data.Y, copy.copy(model)
        train, held = self._rows(split)
        training, validation = self.memos(split, shares)
        model.fit_checked(
            training("raw", lambda: take_rows(X, train)),
            Y[train],
            self.data.schema,
            training,
            training("fit groups", lambda: self.fit_groups(train)),
        )
        verdict = model.judge(validation("raw", lambda: take_rows(X, held)), validation)
        return score_verdict(verdict, Y[held])

    def find_share(self, model: MLkNNClassifier, split: int, share: int, shares: int) -> Graphs:
        self._cache.clear()
        X, Y, X_held = self.data.X, self.data.Y, self.data.X_test
        train = np.arange(len(Y))
        if split != REFIT:
            train, held = self._rows(split)
            X, Y, X_held = take_rows(X, train), Y[train], take_rows(X, held)
        return copy.copy(model).find_share(
            X, Y, self.fit_groups(train), self.data.schema, X_held, share, shares
        )

    def fit_groups(self, rows: np.ndarray) -> np.ndarray | None:
        """Within a fit on these rows, those of one group never score each other."""
        groups = None if self.data.groups is None else self.data.groups[rows]
        if self.data.times is not None:
            groups = time_blocks(self.data.times[rows], groups)
        return groups if groups is not None and len(pd.unique(groups)) > 1 else None

    def memos(self, split: int, shares: Sequence[Graphs]) -> list[Memo]:
        """For a split's training rows, and for its held rows."""
        if split != REFIT and not self.is_large(split):
            return [Memo(self._cache, (split, side), self._depth) for side in ("training", "held")]
        self._cache.clear()  # the trials that it served are over
        if not shares:
            return [Memo(), Memo()]
        sides = zip(*shares, strict=True)
        return [Memo(graph=Graph(*map(np.vstack, zip(*side, strict=True)))) for side in sides]

    def _rows(self, split: int) -> Split:
        return self.sample if self.sample and split == SAMPLE else self.folds[split]


def screening_split(data: Dataset, fold: Split, seed: int) -> Split | None:
    """A sample of one fold, on which to compare points if the data is large; else None."""
    n_rows, n_labels = data.Y.shape
    if n_rows <= _LARGE_ROWS and n_rows * n_labels <= _LARGE_CELLS:
        return None
    size = max(_FEWEST_SCREENING_ROWS, min(_LARGE_ROWS, _LARGE_CELLS // n_labels))
    random = np.random.default_rng(seed)
    train, held = (np.sort(random.permutation(rows)[:size]) for rows in fold)
    return train, held
