"""The work of a search: fitting a classifier on a fold and scoring it, and the final refit."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.metrics import Evaluation, Predictions, metrics_of
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.schema.rows import Rows
from mlknn_mlflow.tuning.cache import Memory, RowsCache, bytes_held
from mlknn_mlflow.tuning.validation import Validation

CACHE_BYTES = 1_500_000_000
# The finalists often have the same trees or ridge, which take long to fit but need little room.
_LARGEST_SHARE_OF_LARGE_FITS = 0.02


class Refit(NamedTuple):
    model: MultiLabelClassifier
    test_predictions: Predictions
    out_of_sample: Evaluation | None
    """The training rows, each predicted without itself. It is None if no threshold is tuned."""


class Workspace:
    """The rows of a search, with a cache. Each worker of a cluster has its own copy."""

    def __init__(self, validation: Validation, cache_bytes: int = CACHE_BYTES) -> None:
        self._validation, self._cache_bytes = validation, cache_bytes
        self._memory = Memory(cache_bytes)
        self._memory_of_large_fits = Memory(cache_bytes, _LARGEST_SHARE_OF_LARGE_FITS)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the rows without the cache."""
        return Workspace, (self._validation, self._cache_bytes)

    def __sizeof__(self) -> int:
        """Tell Dask how much memory this takes."""
        return bytes_held(self._validation)

    def score_fold(
        self, model: MultiLabelClassifier, fold: int | None, neighbor_depth: int = 0
    ) -> dict[str, float]:
        """Fit on a fold's training rows, and score the other rows. None is the screening sample."""
        validation, memory = self._validation, self._memory
        split = validation.sample if fold is None else validation.folds[fold]
        assert split is not None
        if validation.sample and fold is not None:
            self._memory.clear()
            memory = self._memory_of_large_fits
        train, held = split
        fit_cache = RowsCache(memory, (fold, "train"), neighbor_depth)
        predict_cache = RowsCache(memory, (fold, "held"))

        X, y = fit_cache.get("rows", partial(self._take, train))
        groups = fit_cache.get("groups", partial(validation.fit_groups, train))
        model = copy.copy(model).fit(X, y, validation.schema, groups, cache=fit_cache)
        X, y = predict_cache.get("rows", partial(self._take, held))
        return metrics_of(Evaluation(y, model.predictions(X, predict_cache)))

    def refit(self, model: MultiLabelClassifier) -> Refit:
        """Fit on all training rows, and predict the test rows."""
        self._memory.clear()
        self._memory_of_large_fits.clear()
        validation = self._validation
        out_of_sample = model.fit_and_evaluate(
            validation.rows, validation.labels, validation.schema, validation.fit_groups()
        )
        return Refit(model, model.predictions(validation.test_rows), out_of_sample)

    def _take(self, positions: np.ndarray) -> tuple[Rows, sparse.csr_array]:
        return self._validation.rows.take(positions), self._validation.labels[positions]
