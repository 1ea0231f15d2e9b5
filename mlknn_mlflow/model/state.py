"""A fitted model as JSON values, arrays and CSR matrices, and back."""

from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.features.encoding import Encoder
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.model.classifier import MultiLabelClassifier, adopt, design_of
from mlknn_mlflow.model.fitting import Design, Fitted
from mlknn_mlflow.model.learners import classifier_for
from mlknn_mlflow.model.threshold import Threshold
from mlknn_mlflow.neighbors.groups import group_codes
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.rows import convert_rows
from mlknn_mlflow.scorers.base import Training


def export_state(model: MultiLabelClassifier) -> dict[str, Any]:
    fitted, training = model.fitted_, model.fitted_.training
    kept = training and {name: getattr(training, name) for name in ("rows", "labels", "groups")}
    return {
        "learner": model.learner,
        "params": model.get_params(deep=False),
        "schema": asdict(model.schema_),
        "classes": None if model._classes is None else model._classes.tolist(),
        "row_ids": model.row_ids_,
        "recipe": model.recipe_,
        "identity": fitted.identity._asdict(),
        "encoder": fitted.encoder.state,
        "space": fitted.space._asdict(),
        "training": kept,
        "scorers": {
            role: {name: value for name, value in state.items() if not name.startswith("_")}
            for role, state in fitted.states.items()
        },
        "threshold": fitted.threshold._asdict(),
    }


def from_state(state: dict[str, Any]) -> MultiLabelClassifier:
    """Check the shapes that kernels trust or only some rows reach, then try a prediction."""
    model, schema = (
        classifier_for(state["learner"], state["params"]),
        Schema.from_dict(state["schema"]),
    )
    design, encoder, space = design_of(model), Encoder(state["encoder"]), Space(**state["space"])
    gaps, n_labels = np.full((2, len(schema.features)), np.nan), len(schema.label_names)
    width = _check_space(design, space, encoder, gaps, schema)
    training: Any = state["training"] and _training(state["training"], width, n_labels)
    _require(
        not (training and state["row_ids"]) or len(state["row_ids"]) == training.rows.shape[0],
        "row ids",
    )
    states = {
        each.role: each.restore(state["scorers"].get(each.role, {}), training)
        for each in design.scorer.with_inputs()
    }
    identity, threshold = Identity(**state["identity"]), Threshold(**state["threshold"])
    _require(identity.salts is None or identity.salts.shape == (len(schema.features),), "hashes")
    _require(threshold.at.shape in ((), (n_labels,)), "thresholds")
    fitted = Fitted(encoder, space, identity, design.scorer, states, threshold, training)
    adopt(model, fitted, schema, None if state["classes"] is None else np.array(state["classes"]))
    model.row_ids_, model.recipe_ = state["row_ids"], state["recipe"]
    _require(len(model.classes_) == n_labels, "classes")
    candidates, *values = model.predictions(gaps)
    _require(candidates.n_labels == n_labels, "scores")
    _require(np.isfinite(np.array([candidates.labels, *values], dtype=float)).all(), "scores")
    return model


def _check_space(design: Design, space: Space, encoder: Encoder, gaps: Any, schema: Schema) -> int:
    """Give the number of its dimensions."""
    encoded = encoder.transform(convert_rows(gaps, schema))
    expected, points = Space.fit(encoded, None, design.scaling, "none")
    _require(space.scaling == design.scaling, "scaling")
    for block in ("measures", "counts"):
        _require(np.shape(getattr(space, block)) == np.shape(getattr(expected, block)), "scaling")
    _require(space.weights is None or space.weights.shape == points.shape[1:], "feature weights")
    return points.shape[1]


def _training(stored: dict[str, Any], width: int, n_labels: int) -> Training:
    rows, labels = stored["rows"], stored["labels"]
    _require(rows.shape[1:] == (width,), "training rows")
    _require(sparse.issparse(labels) and labels.shape == (rows.shape[0], n_labels), "labels")
    return Training(rows, sparse.csr_array(labels), group_codes(stored["groups"], rows.shape[0]))


def _require(is_sound: bool, part: str) -> None:
    if not is_sound:
        raise ValueError(f"its {part} and its other parts do not fit each other")
