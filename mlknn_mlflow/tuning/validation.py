"""Cross-validation on fixed folds, and the winner's refit, as stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data import Dataset, stratified_folds
from mlknn_mlflow.data.splits import Split, forward_folds, time_blocks
from mlknn_mlflow.features.encoding import prepare
from mlknn_mlflow.metrics import Evaluation, Predictions, metrics_of
from mlknn_mlflow.model.fitting import Examples, FitStages, ModelConfig
from mlknn_mlflow.neighbors.groups import group_codes
from mlknn_mlflow.neighbors.index import ALWAYS_EXACT_ROWS
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.rows import Rows, convert_rows
from mlknn_mlflow.stages import Given, Stage
from mlknn_mlflow.wording import counted

_LARGE_ROWS = 10_000  # one fold of these still validates 2,000
_LARGE_CELLS = 2_000_000  # rows × labels
# Only an exact graph at the largest k is also the graph at every smaller one.
_FEWEST_SCREENING_ROWS, _MOST_SCREENING_ROWS = 1_000, ALWAYS_EXACT_ROWS
_ENOUGH_HELD_ROWS = 20_000
_FEWEST_FOLDS = 2  # for a spread


@dataclass(frozen=True, eq=False)
class Validation:
    data: Dataset
    rows: Rows
    test_rows: Rows
    """Both tokenised and embedded, once for all folds and trials."""
    folds: Sequence[Split]
    sample: Split | None = None
    """Part of one fold, on which to screen points if the data is large."""

    @classmethod
    def of(cls, data: Dataset, n_folds: int, seed: int, decides: bool = True) -> Self:
        """Scores that are only reported, and decide nothing, need fewer folds on large data."""
        if data.times is None:
            folds = stratified_folds(data.labels, n_folds, seed, data.groups)
        else:
            folds = forward_folds(data.times, n_folds, data.groups)
        rows = [prepare(convert_rows(X, data.schema), data.schema) for X in (data.X, data.X_test)]
        if data.n_rows <= _LARGE_ROWS and data.n_rows * data.n_labels <= _LARGE_CELLS:
            return cls(data, rows[0], rows[1], folds)
        size = max(_FEWEST_SCREENING_ROWS, min(_MOST_SCREENING_ROWS, _LARGE_CELLS // data.n_labels))
        random = np.random.default_rng(seed)
        train, held = (np.sort(random.permutation(own)[:size]) for own in folds[0])
        scored = _enough(folds) if decides else folds[-_FEWEST_FOLDS:]
        return cls(data, rows[0], rows[1], scored, (train, held))

    @property
    def screening_rows(self) -> int | None:
        return len(self.sample[0]) if self.sample else None

    @property
    def note(self) -> str | None:
        if not self.sample:
            return None
        return (
            f"Trials screen their points on {self.screening_rows:,} rows. The best are then "
            f"validated on {sum(len(held) for _, held in self.folds):,} rows, in "
            f"{counted(len(self.folds), 'fold')}."
        )

    @property
    def fewest_rows(self) -> int:
        return self.screening_rows or min(len(train) for train, _ in self.folds)

    @property
    def given(self) -> Given[Self]:
        """The one input of all stages."""
        return Given("validation", self)

    def metrics(
        self, config: ModelConfig, screening: bool = False, n_chunks: int = 1
    ) -> list[Stage[dict[str, float]]]:
        """For each fold, or only for the sample."""
        stages = []
        for fold in [None] if screening else range(len(self.folds)):
            fit = FitStages(config, Stage(_training_rows, self.given, fold), n_chunks)
            predictions = fit.predictions(Stage(_held_rows, self.given, fold))
            stages.append(
                Stage(_measure, Stage(_truth, self.given, fold), predictions, costly=False)
            )
        return stages

    def refit(self, config: ModelConfig, n_chunks: int = 1) -> Stage[tuple[Any, ...]]:
        """Fit on all training rows, predict the test rows, and perhaps evaluate the former."""
        fit = FitStages(config, Stage(_all_training_rows, self.given, costly=False), n_chunks)
        tested = fit.predictions(Stage(_test_rows, self.given, costly=False))
        own = fit.own_evaluation() if config.tunes_threshold else None
        fitted = fit.fitted(Stage(_identity, self.given, costly=False))
        return Stage(_together, fitted, tested, own, costly=False)


def _enough(folds: Sequence[Split]) -> Sequence[Split]:
    """The last folds, as many as hold enough rows.

    Each further fold would cost a fit on nearly all rows, and hardly sharpen the score.
    """
    validated = np.cumsum([len(held) for _, held in reversed(folds)])
    return folds[-max(int(np.searchsorted(validated, _ENOUGH_HELD_ROWS)) + 1, _FEWEST_FOLDS) :]


def _split(validation: Validation, fold: int | None) -> Any:
    return validation.sample if fold is None else validation.folds[fold]


def _training_rows(validation: Validation, fold: int | None) -> Examples:
    data, rows = validation.data, _split(validation, fold)[0]
    return Examples(validation.rows.take(rows), data.labels[rows], data.schema, _groups(data, rows))


def _held_rows(validation: Validation, fold: int | None) -> Any:
    return validation.rows.take(_split(validation, fold)[1])


def _truth(validation: Validation, fold: int | None) -> sparse.csr_array:
    return validation.data.labels[_split(validation, fold)[1]]


def _all_training_rows(validation: Validation) -> Examples:
    data = validation.data
    return Examples(
        validation.rows, data.labels, data.schema, _groups(data, np.arange(data.n_rows))
    )


def _identity(validation: Validation) -> Identity:
    return validation.data.identity or Identity.of(validation.rows, validation.data.schema)


def _test_rows(validation: Validation) -> Any:
    return validation.test_rows


def _groups(data: Dataset, rows: np.ndarray) -> np.ndarray | None:
    """Within a fit on these rows, those of one group never score each other."""
    groups = None if data.groups is None else data.groups[rows]
    if data.times is not None:
        groups = time_blocks(data.times[rows], groups)
    if groups is None or len(pd.unique(groups)) < 2:
        return None
    return group_codes(groups, len(rows))


def _measure(truth: sparse.csr_array, predictions: Predictions) -> dict[str, float]:
    return metrics_of(Evaluation(truth, predictions))


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts
