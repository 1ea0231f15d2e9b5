"""Convert a fitted model to JSON values, arrays and CSR matrices, and back."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.features.encoding import Encoder
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.model.classifier import MultiLabelClassifier
from mlknn_mlflow.model.config import ModelConfig
from mlknn_mlflow.model.fitting import Fitted
from mlknn_mlflow.model.learners import classifier_for
from mlknn_mlflow.model.record import TrainingRecord
from mlknn_mlflow.model.threshold import Threshold
from mlknn_mlflow.neighbors.groups import group_codes
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.scorers.base import Training, chain_of, require_consistent


def export_state(model: MultiLabelClassifier) -> dict[str, Any]:
    fitted, training = model.fitted_, model.fitted_.training
    kept = training and {name: getattr(training, name) for name in ("rows", "labels", "groups")}
    return {
        "learner": model.params_.get("learner", model.learner),
        "params": model.params_,
        "schema": asdict(model.schema_),
        "classes": None if model._classes is None else model._classes.tolist(),
        "row_ids": model.row_ids_,
        "recipe": model.recipe_,
        "identity": fitted.identity._asdict(),
        "record": fitted.record.export(),
        "encoder": fitted.encoder.state,
        "space": fitted.space._asdict(),
        "training": kept,
        "origins": fitted.origins,
        "scorers": {
            role: {name: value for name, value in state.items() if not name.startswith("_")}
            for role, state in fitted.states.items()
        },
        "threshold": fitted.threshold._asdict(),
    }


def from_state(state: dict[str, Any]) -> MultiLabelClassifier:
    """Rebuild a model, check the array shapes that the kernels rely on, and try one prediction."""
    model, schema = (
        classifier_for(state["learner"], state["params"]),
        Schema.from_dict(state["schema"]),
    )
    config = ModelConfig.of(model.learner, model.get_params(deep=False))
    scorer, encoder, space = (
        config.learner.scorer(),
        Encoder(state["encoder"]),
        Space(**state["space"]),
    )
    empty_rows, n_labels = np.full((2, len(schema.features)), np.nan), len(schema.label_names)
    width = _check_space(config, space, encoder, empty_rows, schema)
    training: Any = state["training"] and _training(state["training"], width, n_labels)
    require_consistent(
        not (training and state["row_ids"]) or len(state["row_ids"]) == training.rows.shape[0],
        "row ids",
    )
    states = {
        each.role: each.restore(state["scorers"].get(each.role, {}), training)
        for each in chain_of(scorer)
    }
    identity, threshold = Identity(**state["identity"]), Threshold(**state["threshold"])
    require_consistent(
        identity.salts is None or identity.salts.shape == (len(schema.features),), "hashes"
    )
    require_consistent(threshold.at.shape in ((), (n_labels,)), "thresholds")
    for by_label in (threshold.corrections, threshold.prior, threshold.applied):
        require_consistent(by_label is None or by_label.shape[-1] == n_labels, "thresholds")
    fitted = Fitted(
        config=config,
        schema=schema,
        encoder=encoder,
        space=space,
        scorer=scorer,
        states=states,
        threshold=threshold,
        training=training,
        identity=identity,
        record=TrainingRecord.restore(state["record"], schema, len(identity.content)),
        origins=state["origins"],
    )
    classes = None if state["classes"] is None else np.array(state["classes"])
    model._set_fitted(fitted, model.get_params(deep=False), classes)
    model.row_ids_, model.recipe_ = state["row_ids"], state["recipe"]
    require_consistent(len(model.classes_) == n_labels, "classes")
    if scorer.reads != "columns":  # A user's pipeline may refuse missing values.
        candidates, *values = model.predictions(empty_rows)
        require_consistent(candidates.n_labels == n_labels, "scores")
        is_finite = np.isfinite(np.array([candidates.labels, *values], dtype=float)).all()
        require_consistent(bool(is_finite), "scores")
    return model


def _check_space(
    config: ModelConfig, space: Space, encoder: Encoder, empty_rows: Any, schema: Schema
) -> int:
    """Check the feature space, and return the number of its dimensions."""
    encoded = encoder.transform(convert_rows(empty_rows, schema))
    expected, points = Space.fit(encoded, None, config.scaling, "none")
    require_consistent(space.scaling == config.scaling, "scaling")
    for block in ("measures", "counts"):
        require_consistent(
            np.shape(getattr(space, block)) == np.shape(getattr(expected, block)), "scaling"
        )
    require_consistent(
        space.weights is None or space.weights.shape == points.shape[1:], "feature weights"
    )
    return points.shape[1]


def _training(stored: dict[str, Any], width: int, n_labels: int) -> Training:
    rows, labels = stored["rows"], stored["labels"]
    require_consistent(rows.shape[1:] == (width,), "training rows")
    require_consistent(
        sparse.issparse(labels) and labels.shape == (rows.shape[0], n_labels), "labels"
    )
    return Training(rows, sparse.csr_array(labels), group_codes(stored["groups"], rows.shape[0]))
