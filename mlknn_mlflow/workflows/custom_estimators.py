"""Find out whether a user's custom estimators can be stored."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mlknn_mlflow.data import take_rows
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor import sklearn_objects
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.schema.rows import sample_positions
from mlknn_mlflow.tuning.search import Search

_SAMPLE_ROWS, _SAMPLE_LABELS = 300, 2


def require_storable(search: Search) -> None:
    """Try each custom estimator on a few rows, so that a winner is not lost after the search."""
    data = search.data
    rows = sample_positions(data.n_rows, _SAMPLE_ROWS)
    most_common = np.argsort(-data.labels[rows].sum(axis=0), kind="stable")[:_SAMPLE_LABELS]
    schema = replace(data.schema, label_names=tuple(data.label_names[at] for at in most_common))
    for name, learner in search.settings.learners.custom.items():
        first = {axis: next(iter(values)) for axis, values in learner.axes.items()}
        model = search.classifier(name, first)
        parts: list[object] = [learner.estimator, learner.grid]
        # So few rows may not suit the estimator. If its trials fail too, they will say why.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            model.fit(take_rows(data.X, rows), data.labels[rows][:, most_common], schema)
            parts.append(model.fitted_.states["learner"]["models"])
        if reason := _refusal(parts):
            raise InputError(
                f"The learner {name} could not be registered if it won. {reason}\n"
                "To let it compete all the same, give --no-register, or register=False in Python."
            )


def why_not_storable(model: MultiLabelClassifier) -> str | None:
    if isinstance(model.learner, str):
        return None
    return _refusal([model.learner, model.fitted_.states["learner"]["models"]])


def _refusal(estimators: list[object]) -> str | None:
    try:
        sklearn_objects.from_bytes(sklearn_objects.to_bytes(estimators)[0])
    except ValueError as error:
        return str(error)
    return None
