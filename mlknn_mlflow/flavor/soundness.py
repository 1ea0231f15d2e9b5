"""Whether the parts of a loaded model fit each other, found out before a caller's rows do."""

from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.estimators import MLkNNClassifier, MultiLabelClassifier
from mlknn_mlflow.estimators.postprocessors import POSTPROCESSORS
from mlknn_mlflow.features.encoding import Encoder
from mlknn_mlflow.features.space import Space
from mlknn_mlflow.schema.rows import convert_rows


def check_soundness(model: MultiLabelClassifier, state: dict[str, Any]) -> None:
    """Check the shapes that kernels trust or only some rows reach, then try a prediction."""
    gaps = np.full((2, model.n_features_in_), np.nan)
    n_labels = len(model.schema_.label_names)
    encoded = Encoder(state["encoder"]).transform(convert_rows(gaps, model.schema_, "the model"))
    expected, rows = Space.fit(encoded, np.zeros((2, n_labels)), model.scaling, "none")
    space = Space(**state["space"])
    _require(space.scaling == model.scaling, "scaling")
    for block in ("measures", "counts"):
        _require(np.shape(getattr(space, block)) == np.shape(getattr(expected, block)), "scaling")
    _require(space.weights is None or space.weights.shape == rows.shape[1:], "feature weights")
    _require(len(model.classes_) == n_labels, "classes")
    if isinstance(model, MLkNNClassifier):
        _check_voters(model, state["scorer"], rows.shape[1], n_labels)
    for values in model.judge(gaps):
        _require(values.shape == (2, n_labels) and not np.isnan(values).any(), "scores")


def _check_voters(model: MLkNNClassifier, scorer: dict[str, Any], width: int, labels: int) -> None:
    _require(scorer["rows"].shape[1] == width, "training rows")
    _require(sparse.issparse(scorer["labels"]) and scorer["labels"].shape[1] == labels, "labels")
    _require(not model.row_ids_ or len(model.row_ids_) == scorer["rows"].shape[0], "row ids")
    most_votes = np.full((1, labels), float(model.k_))
    POSTPROCESSORS[model.postprocessor].score(scorer["postprocessor"], most_votes, model.k_)


def _require(is_sound: bool, part: str) -> None:
    if not is_sound:
        raise ValueError(f"its {part} and its other parts do not fit each other")
