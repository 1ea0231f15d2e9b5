"""The one way in which a model is made: features, then the scorers, then the threshold."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.features.encoding import Encoded, Encoder
from mlknn_mlflow.features.pretrained import weights_in
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.metrics import Evaluation, Predictions, Scores
from mlknn_mlflow.model.cache import NO_CACHE, Cache
from mlknn_mlflow.model.config import ModelConfig
from mlknn_mlflow.model.record import TrainingRecord
from mlknn_mlflow.model.threshold import Threshold
from mlknn_mlflow.neighbors import NeighborIndex
from mlknn_mlflow.neighbors.groups import Groups
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.rows import Matrix, Rows, as_columns, sample_positions
from mlknn_mlflow.scorers.base import Scorer, State, Training, View, chain_of, run_chain
from mlknn_mlflow.scorers.mlknn import MLkNN
from mlknn_mlflow.scorers.votes import Neighbors


class Examples(NamedTuple):
    """The labelled rows that a model is fitted on."""

    rows: Rows
    labels: sparse.csr_array
    schema: Schema
    groups: Groups = None
    origins: np.ndarray | None = None
    """Each row's position in the caller's X, if sample weights have repeated or dropped rows."""


def fit_model(
    config: ModelConfig, examples: Examples, cache: Cache
) -> tuple[Fitted, Scores | None]:
    """Fit a model. If its threshold is tuned, also return the out-of-sample scores for that."""
    rows, labels, schema = examples.rows, examples.labels, examples.schema
    encoder, space, training = _fit_features(config, examples, cache)
    last = config.learner.scorer(cache.neighbor_depth)
    states: dict[str, State] = {}

    def fit_scorer(scorer: Scorer[object], *inputs: object) -> object:
        view, key = training, config.view_key(scorer.reads)
        if scorer.reads != "features":
            view = cache.get(key, lambda: _unscaled(scorer.reads, encoder, examples, training))
        shared = cache if scorer.is_cached else NO_CACHE
        state = shared.get(("state", scorer, key), lambda: scorer.fit(view, *inputs))
        states[scorer.role] = state
        if scorer is last and not config.tunes_threshold:
            return None
        return shared.get(
            ("scores", scorer, key), lambda: scorer.out_of_sample(state, view, *inputs)
        )

    scores = run_chain(last, fit_scorer)[last.role]
    fitted = Fitted(
        config=config,
        schema=schema,
        encoder=encoder,
        space=space,
        scorer=last,
        states=states,
        threshold=_fit_threshold(config, scores, training, schema.multiclass),
        training=training if isinstance(config.learner, MLkNN) else None,
        identity=cache.get("identity", lambda: Identity.of(rows, schema)),
        record=cache.get("record", lambda: TrainingRecord.of(rows, labels, schema)),
        origins=examples.origins,
    )
    return fitted, scores


def _fit_features(
    config: ModelConfig, examples: Examples, cache: Cache
) -> tuple[Encoder, Space, Training]:
    rows, labels, schema = examples.rows, examples.labels, examples.schema
    encoder, encoded = cache.get(
        config.encoder_key, lambda: Encoder.fit(rows, schema, config.dates, config.favours_text)
    )

    def fit_space() -> tuple[Space, Training]:
        space, features = Space.fit(encoded, labels, config.scaling, config.feature_weights)
        names = encoder.names_as_tokens(schema.label_names) if config.favours_text else None
        if names is not None:  # The tokens are the last columns of the features.
            others = sparse.csr_matrix((names.shape[0], features.shape[1] - names.shape[1]))
            names = sparse.hstack([others, names], format="csr")
        sample = None
        if config.largest_sample and labels.shape[0] > config.largest_sample:
            sample = sample_positions(labels.shape[0], config.largest_sample)
        return space, Training(features, labels, examples.groups, sample, names)

    return encoder, *cache.get(config.view_key("features"), fit_space)


def _unscaled(view: View, encoder: Encoder, examples: Examples, training: Training) -> Training:
    rows = unscaled_view(view, encoder, examples.rows, examples.schema)
    return replace(training, rows=rows, names=None, n_categories=encoder.n_categories)


def _fit_threshold(
    config: ModelConfig, scores: Scores | None, training: Training, multiclass: bool
) -> Threshold:
    uses = np.bincount(training.labels.indices, minlength=training.n_labels)
    prior = uses / training.labels.shape[0]
    if scores is None:
        return Threshold(prior=prior)
    truth = training.sample_labels
    if config.min_precision:
        threshold = Threshold.fit_for_precision(scores, truth, config.min_precision)
    else:
        threshold = Threshold.fit(scores, truth, str(config.cut_for))
    return threshold._replace(prior=prior, applied=threshold.label_rates(scores, multiclass))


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
