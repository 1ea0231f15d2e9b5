"""What a fit has learned, and how it scores new rows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlknn_mlflow.features.encoding import Encoded, Encoder
from mlknn_mlflow.features.pretrained.weights import weights_in
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.metrics import Evaluation, Predictions, Scores
from mlknn_mlflow.model.cache import NO_CACHE, Cache
from mlknn_mlflow.model.config import ModelConfig
from mlknn_mlflow.model.record import TrainingRecord
from mlknn_mlflow.model.threshold import Threshold
from mlknn_mlflow.neighbors import NeighborIndex
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.rows import Matrix, Rows, as_columns
from mlknn_mlflow.scorers.base import Scorer, State, Training, View, chain_of, run_chain
from mlknn_mlflow.scorers.votes import Neighbors


class Fitted(NamedTuple):
    config: ModelConfig
    schema: Schema
    encoder: Encoder
    space: Space
    scorer: Scorer[Scores]
    """The last scorer of the chain."""
    states: dict[str, State]
    """What each scorer of the chain has learned, by its role."""
    threshold: Threshold
    training: Training | None
    """The training rows, which only ML-kNN keeps."""
    identity: Identity
    record: TrainingRecord
    origins: np.ndarray | None = None
    """Each training row's position in X, if sample weights have repeated or dropped rows."""

    def transform(self, rows: Rows) -> Matrix:
        return self.space.transform(self.encoder.transform(rows))

    def predictions(self, rows: Rows, cache: Cache = NO_CACHE) -> Predictions:
        encoded = cache.get(self.config.encoder_key, lambda: self.encoder.transform(rows))
        scores = self.outputs(rows, encoded, cache)[self.scorer.role]
        return self.threshold.decide(scores, self.schema.multiclass, encoded.is_blank)

    def outputs(self, rows: Rows, encoded: Encoded, cache: Cache = NO_CACHE) -> dict[str, Any]:
        """Give the output of every scorer for new rows, by its role."""

        def rows_as(view: View) -> Matrix:
            if view == "features":
                return self.space.transform(encoded)
            return unscaled_view(view, self.encoder, rows, self.schema)

        views = {
            view: cache.get(self.config.view_key(view), partial(rows_as, view))
            for view in {scorer.reads for scorer in chain_of(self.scorer)}
        }

        def score(scorer: Scorer[object], *inputs: object) -> object:
            compute = partial(scorer.score, self.states[scorer.role], views[scorer.reads], *inputs)
            key = "scores", scorer, self.config.view_key(scorer.reads)
            return cache.get(key, compute) if scorer.is_cached else compute()

        return run_chain(self.scorer, score)

    def requirements(self) -> list[str]:
        """List the packages that serving needs beyond those of every model."""
        scorers = chain_of(self.scorer)
        lines = [line for each in scorers for line in each.requirements(self.states[each.role])]
        return lines + [line for each in weights_in(self.schema) for line in each.requirements()]

    # The rest is only for ML-kNN.

    @property
    def neighbors(self) -> NeighborIndex:
        return self.states[Neighbors.role]["_index"]

    @property
    def distance(self) -> str:
        return next(each.distance for each in chain_of(self.scorer) if isinstance(each, Neighbors))

    def leave_one_out(self) -> Evaluation:
        """Predict each training row without its own labels, and without those of its group."""
        training = self.training
        assert training is not None

        def score(scorer: Scorer[object], *inputs: object) -> object:
            return scorer.out_of_sample(self.states[scorer.role], training, *inputs)

        scores = run_chain(self.scorer, score)[self.scorer.role]
        predictions = self.threshold.decide(scores, self.schema.multiclass)
        return Evaluation(training.sample_labels, predictions)


def unscaled_view(view: View, encoder: Encoder, rows: Rows, schema: Schema) -> Matrix:
    """Give the rows in one of the two forms that do not depend on the scaling."""
    return encoder.plain_cells(rows) if view == "cells" else as_columns(rows, schema)
