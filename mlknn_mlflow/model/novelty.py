"""How unfamiliar a row is, against how unfamiliar each training row is to the others."""

from functools import cached_property
from typing import Any

import numpy as np

from mlknn_mlflow.model.fitting import Fitted
from mlknn_mlflow.neighbors.groups import leave_group_out
from mlknn_mlflow.schema.rows import Rows

_NEAREST = 10
_REFERENCE_ROWS = 2_000


class Novelty:
    """Its signs are the mean distance to the nearest rows, and how rare each text's terms are.

    Distance alone would miss foreign text, since unknown words have no place in the features.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def of(self, rows: Rows) -> np.ndarray:
        encoder, (centre, spread, own) = self._fitted.encoder, self._reference
        encoded = encoder.transform(rows)
        graph = self._fitted.neighbors.query(self._fitted.space.transform(encoded), self._depth)
        signs = np.column_stack([graph.distances.mean(axis=1), *encoder.surprise(rows)])
        strangeness = ((signs - centre) / spread).sum(axis=1).round(9)
        return np.where(encoded.is_blank, 1.0, np.searchsorted(own, strangeness) / len(own))

    @property
    def _depth(self) -> int:
        assert self._fitted.training is not None
        return self._fitted.training.voters(_NEAREST)

    @cached_property
    def _reference(self) -> tuple[Any, Any, np.ndarray]:
        fitted, training = self._fitted, self._fitted.training
        assert training is not None
        sample = np.sort(
            np.random.default_rng(0).permutation(training.rows.shape[0])[:_REFERENCE_ROWS]
        )
        graph = leave_group_out(
            fitted.neighbors, training.rows, fitted.distance, training.groups, self._depth, sample
        )
        surprise = (each[sample] for each in fitted.encoder.own_surprise)
        signs = np.column_stack([graph.distances.mean(axis=1), *surprise])
        centre, spread = signs.mean(axis=0), signs.std(axis=0) + 1e-9
        return centre, spread, np.sort(((signs - centre) / spread).sum(axis=1).round(9))
