"""What a fit has learned, and how it scores new rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlknn_mlflow.features.encoding import Encoded, Encoder
from mlknn_mlflow.features.pretrained.weights import weights_in
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.metrics import Predictions, Scores
from mlknn_mlflow.model.record import TrainingRecord
from mlknn_mlflow.model.threshold import Threshold
from mlknn_mlflow.neighbors import NeighborIndex
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.rows import Matrix, Rows, as_columns
from mlknn_mlflow.scorers.base import Scorer, State, Training, View
from mlknn_mlflow.scorers.neighbors import Neighbors


class Fitted(NamedTuple):
    encoder: Encoder
    space: Space
    identity: Identity
    record: TrainingRecord
    scorer: Scorer
    states: dict[str, State]
    """By the role of each scorer."""
    threshold: Threshold
    training: Training | None
    """Kept only if a scorer needs it."""
    schema: Schema
    origins: np.ndarray | None = None
    """Each training row's position in X, where weights have repeated or dropped rows."""

    def transform(self, rows: Rows) -> Matrix:
        return self.space.transform(self.encoder.transform(rows))

    @property
    def neighbors(self) -> NeighborIndex:
        """This and `distance` are only for a model with neighbours."""
        return Neighbors.index_in(self.states[Neighbors.role])

    @property
    def distance(self) -> str:
        return next(
            each for each in self.scorer.with_inputs() if isinstance(each, Neighbors)
        ).distance

    def predictions(self, rows: Rows) -> Predictions:
        encoded = self.encoder.transform(rows)
        return decide(
            self.threshold, self.results(rows, encoded)[self.scorer.role], self.schema, encoded
        )

    def results(self, rows: Rows, encoded: Encoded | None = None) -> dict[str, Any]:
        """Each scorer's scores for new rows, by its role."""
        encoded = encoded or self.encoder.transform(rows)
        views = {
            view: self.space.transform(encoded)
            if view == "points"
            else unscaled_view(view, self.encoder, rows, self.schema)
            for view in {each.reads for each in self.scorer.with_inputs()}
        }
        return self._in_turn(
            lambda each, *inputs: each.score(self.states[each.role], views[each.reads], *inputs)
        )

    def out_of_sample(self) -> Any:
        return self._in_turn(
            lambda each, *inputs: each.out_of_sample(self.states[each.role], self.training, *inputs)
        )[self.scorer.role]

    def _in_turn(self, score: Callable[..., Any]) -> dict[str, Any]:
        results: dict[str, Any] = {}
        for scorer in self.scorer.with_inputs():
            results[scorer.role] = score(scorer, *(results[each.role] for each in scorer.inputs))
        return results

    def requirements(self) -> list[str]:
        scorers = self.scorer.with_inputs()
        lines = [line for each in scorers for line in each.requirements(self.states[each.role])]
        return lines + [line for each in weights_in(self.schema) for line in each.requirements()]

    def diagnostics(self) -> dict[str, float]:
        parts = (each.diagnostics(self.states[each.role]) for each in self.scorer.with_inputs())
        return {name: value for part in parts for name, value in part.items()}


def unscaled_view(view: View, encoder: Encoder, rows: Rows, schema: Schema) -> Any:
    """The forms of the rows that depend on no scaling."""
    return encoder.plain_cells(rows) if view == "cells" else as_columns(rows, schema)


def decide(threshold: Threshold, scores: Scores, schema: Schema, encoded: Encoded) -> Predictions:
    return threshold.decide(scores, schema.multiclass, encoded.is_blank)
