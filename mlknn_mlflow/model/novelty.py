"""Measure how unfamiliar a row is, compared with how unfamiliar the training rows are."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.model.fitting import Fitted
from mlknn_mlflow.neighbors import Graph
from mlknn_mlflow.neighbors.groups import Groups, group_codes, leave_group_out
from mlknn_mlflow.schema.identity import content_hashes
from mlknn_mlflow.schema.rows import Matrix, Rows, sample_positions
from mlknn_mlflow.scorers.base import Training

_NEAREST = 10
_FEWEST_GROUPS = 3 * _NEAREST
_REFERENCE_ROWS = 2_000
# This spread, in logarithms, is used when nearly all texts have the same length.
_LEAST_SPREAD_OF_LENGTHS = 0.3


class Novelty:
    """The novelty of rows, from the distance to their neighbours and the rarity of their terms.

    Distance alone would miss text in another language, because unknown words are not features.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def of(self, rows: Rows) -> np.ndarray:
        """Return the novelty of each row.

        A training row is not its own neighbour, so a caller cannot tell that it was in training.
        """
        fitted, (centre, spread, training_values) = self._fitted, self._reference
        encoded = fitted.encoder.transform(rows)
        points = fitted.space.transform(encoded)
        graph = fitted.neighbors.query(points, self._training.voters(_NEAREST))
        signs = self._signs(points, graph, fitted.encoder.surprise(rows))
        if (is_trained := (places := self._places_in_training(rows)) >= 0).any():
            signs[is_trained] = self._training_signs(places[is_trained])
        strangeness = ((signs - centre) / spread).sum(axis=1).round(9)
        return np.where(
            encoded.is_blank,
            1.0,
            np.searchsorted(training_values, strangeness) / len(training_values),
        )

    @property
    def _training(self) -> Training:
        assert self._fitted.training is not None
        return self._fitted.training

    @cached_property
    def _groups(self) -> Groups:
        """Group the duplicates. If they were neighbours, every new row would seem unfamiliar."""
        groups, identity = self._training.groups, self._fitted.identity
        if groups is not None or identity.repeats is None:
            return groups
        n_rows = len(identity.content)
        row_keys = np.where(identity.repeats, np.arange(n_rows, dtype=np.uint64), identity.content)
        return group_codes(row_keys, n_rows) if len(np.unique(row_keys)) > _FEWEST_GROUPS else None

    @cached_property
    def _sample(self) -> np.ndarray:
        return sample_positions(self._training.rows.shape[0], _REFERENCE_ROWS)

    @cached_property
    def _usual_length(self) -> float:
        return float(np.median(_log_lengths(self._training.rows[self._sample])))

    @cached_property
    def _reference(self) -> tuple[Any, Any, np.ndarray]:
        signs = self._training_signs(self._sample)
        centre, spread = signs.mean(axis=0), signs.std(axis=0) + 1e-9
        spread[-1] = max(spread[-1], _LEAST_SPREAD_OF_LENGTHS)
        return centre, spread, np.sort(((signs - centre) / spread).sum(axis=1).round(9))

    @cached_property
    def _places(self) -> pd.Series:
        content = self._fitted.identity.content
        return pd.Series(np.arange(len(content)), content).groupby(level=0).first()

    def _places_in_training(self, rows: Rows) -> np.ndarray:
        """Return each row's position in training, or −1 if it is new or the format is before 3."""
        salts = self._fitted.identity.salts
        if salts is None:
            return np.full(rows.numbers.shape[0], -1)
        found = self._places.index.get_indexer(
            pd.Index(content_hashes(rows, self._fitted.schema, salts))
        )
        return np.append(self._places.to_numpy(), -1)[found]

    def _training_signs(self, places: np.ndarray) -> np.ndarray:
        fitted, rows, depth = self._fitted, self._training.rows, self._training.voters(_NEAREST)
        graph = leave_group_out(
            fitted.neighbors, rows, fitted.distance, self._groups, depth, places
        )
        return self._signs(
            rows[places], graph, [each[places] for each in fitted.encoder.training_surprise]
        )

    def _signs(self, points: Matrix, graph: Graph, surprise: list[np.ndarray]) -> np.ndarray:
        """Return one column for each sign of novelty.

        The last is the length, which the cosine ignores.
        """
        stretch = np.abs(_log_lengths(points) - self._usual_length) * (
            self._fitted.distance == "cosine"
        )
        return np.column_stack([graph.distances.mean(axis=1), *surprise, stretch])


def _log_lengths(points: Matrix) -> np.ndarray:
    squares = points.multiply(points) if sparse.issparse(points) else points**2
    return np.log(np.ravel(squares.sum(axis=1)) + 1e-12) / 2
