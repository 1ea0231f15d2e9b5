"""A fit, and the predictions that follow it, as stages that `fit` and a search share."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.encoding import Encoded, Encoder
from mlknn_mlflow.features.space import FEATURE_WEIGHTS, SCALINGS, Space
from mlknn_mlflow.metrics import METRICS, Evaluation, Predictions, Scores
from mlknn_mlflow.model.fitted import Fitted, decide, unscaled_view
from mlknn_mlflow.model.record import TrainingRecord
from mlknn_mlflow.model.threshold import Threshold
from mlknn_mlflow.neighbors.groups import Groups
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.rows import Matrix, Rows, convert_rows, sample_positions
from mlknn_mlflow.scorers.base import Scorer, State, Training, View
from mlknn_mlflow.scorers.parameters import Choice, Number, check_parameters, parameter
from mlknn_mlflow.stages import Stage


def check_precision(target: float | None) -> None:
    if target is not None and not 0 < target < 1:
        raise InputError(f"min_precision lies between 0 and 1, such as 0.9, not {target}.")


@dataclass(frozen=True)
class ModelConfig:
    """A model's parameters: its scorer, and what every scorer has around it."""

    scorer: Scorer
    scaling: str = parameter("none", Choice(SCALINGS))
    feature_weights: str = parameter("none", Choice(FEATURE_WEIGHTS))
    dates: str = parameter("all", Choice(("all", "none"), or_instance_of=(str,)))
    cut_for: str | None = parameter(None, Choice(METRICS))
    min_precision: float | None = parameter(None, Number(is_share=True))

    def __post_init__(self) -> None:
        check_parameters(self)
        check_precision(self.min_precision)

    @property
    def tunes_threshold(self) -> bool:
        return bool(self.cut_for or self.min_precision)


class Examples(NamedTuple):
    """Labelled rows to fit on."""

    X: Any
    labels: sparse.csr_array
    schema: Schema
    groups: Groups = None


class FitStages:
    """`n_chunks` splits the scorers that allow it into so many stages, for a cluster."""

    def __init__(self, config: ModelConfig, examples: Stage[Examples], n_chunks: int = 1) -> None:
        self._config, self._examples, self._n_chunks = config, examples, n_chunks
        self._schema = Stage(_schema_of, examples)
        self._rows = Stage(convert_rows, examples.item(0), self._schema)
        reads_text = any(scorer.reads_text for scorer in config.scorer.with_inputs())
        self._encoded = Stage(Encoder.fit, self._rows, self._schema, config.dates, reads_text)
        settings = config.scaling, config.feature_weights, config.scorer.largest_sample, reads_text
        self._placed = Stage(_place, self._encoded, examples, *settings)
        self._encoder, self._training = self._encoded.item(0), self._placed.item(1)
        self._states: dict[str, Stage[State]] = {}
        self._own_scores: dict[str, Stage[Any]] = {}
        for scorer in config.scorer.with_inputs():
            self._add(scorer)
        goal = config.cut_for, config.min_precision
        scores = self._own_scores[config.scorer.role] if config.tunes_threshold else None
        self._threshold = Stage(_threshold, scores, self._training, *goal, costly=False)

    def fitted(self, identity: Stage[Identity] | None = None) -> Stage[Fitted]:
        identity = identity or Stage(Identity.of, self._rows, self._schema)
        threshold = self._threshold
        if self._config.tunes_threshold:
            threshold = Stage(_with_rates, threshold, self.own_evaluation(), costly=False)
        parts = (
            self._schema,
            identity,
            Stage(TrainingRecord.of, self._rows, self._examples.item(1), self._schema),
            self._encoder,
            self._placed.item(0),
            threshold,
            self._training,
        )
        states = (self._states[scorer.role] for scorer in self._config.scorer.with_inputs())
        return Stage(_assemble, self._config.scorer, *parts, *states, costly=False)

    def predictions(self, X: Stage[Any]) -> Stage[Predictions]:
        rows = Stage(convert_rows, X, self._schema)
        scores, encoded = (
            self._scores(self._config.scorer, rows),
            Stage(Encoder.transform, self._encoder, rows),
        )
        return Stage(decide, self._threshold, scores, self._schema, encoded, costly=False)

    def own_evaluation(self) -> Stage[Evaluation]:
        """Of the training sample, each row scored without itself."""
        scores = self._own_scores[self._config.scorer.role]
        return Stage(
            _evaluate_own, self._threshold, scores, self._training, self._schema, costly=False
        )

    def _add(self, scorer: Scorer) -> None:
        if scorer.role in self._states:
            raise TypeError(f"Two scorers of one model have the role {scorer.role!r}.")
        training, inputs = self._training, [self._own_scores[each.role] for each in scorer.inputs]
        if scorer.reads != "points":
            sources = self._encoder, self._rows, self._examples, self._config.scorer.largest_sample
            training = Stage(_unscaled, scorer.reads, *sources)
        self._states[scorer.role] = Stage(_fit, scorer, training, *inputs, costly=scorer.is_costly)
        self._own_scores[scorer.role] = self._in_chunks(_out_of_sample, scorer, training, inputs)

    def _scores(self, scorer: Scorer, rows: Stage[Rows]) -> Stage[Any]:
        if scorer.reads == "points":
            encoded = Stage(Encoder.transform, self._encoder, rows)
            view = Stage(Space.transform, self._placed.item(0), encoded)
        else:
            view = Stage(unscaled_view, scorer.reads, self._encoder, rows, self._schema)
        inputs = [self._scores(each, rows) for each in scorer.inputs]
        return self._in_chunks(_score, scorer, view, inputs)

    def _in_chunks(self, function: Any, scorer: Scorer, rows: Stage, inputs: list[Stage]) -> Stage:
        state = self._states[scorer.role]
        if self._n_chunks == 1 or not scorer.can_be_chunked:
            return Stage(function, scorer, state, rows, *inputs, costly=scorer.is_costly)
        parts = [
            Stage(function, scorer, state, Stage(_chunk, rows, chunk, self._n_chunks, costly=False))
            for chunk in range(self._n_chunks)
        ]
        return Stage(_join, scorer, *parts, costly=False)


def _schema_of(examples: Examples) -> Schema:
    return examples.schema


def _place(
    encoded: tuple[Encoder, Encoded],
    examples: Examples,
    scaling: str,
    weights: str,
    most: int | None,
    with_names: bool,
) -> tuple[Space, Training]:
    space, points = Space.fit(encoded[1], examples.labels, scaling, weights)
    names = encoded[0].names_as_tokens(examples.schema.label_names) if with_names else None
    if names is not None:  # tokens are the last columns
        before = sparse.csr_matrix((names.shape[0], points.shape[1] - names.shape[1]))
        names = sparse.hstack([before, names], format="csr")
    return space, Training(points, examples.labels, examples.groups, _sample(points, most), names)


def _sample(rows: Matrix, most: int | None) -> np.ndarray | None:
    if not most or rows.shape[0] <= most:
        return None
    return sample_positions(rows.shape[0], most)


def _unscaled(
    view: View, encoder: Encoder, rows: Rows, examples: Examples, most: int | None
) -> Training:
    cells = unscaled_view(view, encoder, rows, examples.schema)
    return Training(
        cells, examples.labels, examples.groups, _sample(cells, most), None, encoder.n_categories
    )


def _fit(scorer: Scorer, training: Training, *inputs: Any) -> State:
    return scorer.fit(training, *inputs)


def _out_of_sample(scorer: Scorer, state: State, training: Training, *inputs: Any) -> Any:
    return scorer.out_of_sample(state, training, *inputs)


def _score(scorer: Scorer, state: State, points: Matrix, *inputs: Any) -> Any:
    return scorer.score(state, points, *inputs)


def _chunk(rows: Training | Matrix, chunk: int, n_chunks: int) -> Training | Matrix:
    if isinstance(rows, Training):
        sample = rows.sampled(np.arange(rows.labels.shape[0]))
        return replace(rows, sample=np.array_split(sample, n_chunks)[chunk])
    return rows[np.array_split(np.arange(rows.shape[0]), n_chunks)[chunk]]


def _join(scorer: Scorer, *parts: Any) -> Any:
    return scorer.join(parts)


def _threshold(
    scores: Scores | None, training: Training, objective: str, min_precision: float | None
) -> Threshold:
    if scores is None:
        found = Threshold()
    elif min_precision:
        found = Threshold.fit_for_precision(scores, training.sample_labels, min_precision)
    else:
        found = Threshold.fit(scores, training.sample_labels, objective)
    uses = np.bincount(training.labels.indices, minlength=training.n_labels)
    return found._replace(prior=uses / training.labels.shape[0])


def _evaluate_own(
    threshold: Threshold, scores: Scores, training: Training, schema: Schema
) -> Evaluation:
    return Evaluation(training.sample_labels, threshold.decide(scores, schema.multiclass))


def _with_rates(threshold: Threshold, own: Evaluation) -> Threshold:
    return threshold._replace(applied=own.by_label.predicted / own.n_rows)


def _assemble(
    scorer: Scorer,
    schema: Schema,
    identity: Identity,
    record: TrainingRecord,
    encoder: Encoder,
    space: Space,
    threshold: Threshold,
    training: Training,
    *states: State,
) -> Fitted:
    scorers = scorer.with_inputs()
    by_role = {each.role: state for each, state in zip(scorers, states, strict=True)}
    kept = training if any(each.keeps_rows for each in scorers) else None
    return Fitted(encoder, space, identity, record, scorer, by_role, threshold, kept, schema)
