"""Find out before a search whether a user's own estimators can be fitted and stored."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mlknn_mlflow.data import take_rows
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor import sklearn_objects
from mlknn_mlflow.model import classifier_for
from mlknn_mlflow.schema.rows import sample_positions
from mlknn_mlflow.tuning.search import Search

_SAMPLE_ROWS, _SAMPLE_LABELS = 300, 2


def require_storable(search: Search) -> None:
    data, entrants = search.data, search.settings.learners.entrants
    rows = sample_positions(data.n_rows, _SAMPLE_ROWS)
    commonest = np.argsort(-data.labels[rows].sum(axis=0), kind="stable")[:_SAMPLE_LABELS]
    schema = replace(data.schema, label_names=tuple(data.label_names[at] for at in commonest))
    for name, entrant in entrants.items():
        first = {axis: next(iter(values)) for axis, values in entrant.axes.items()}
        model = classifier_for(*entrant.at(first))
        parts = [entrant.estimator, *(list(values.values()) for values in entrant.axes.values())]
        # So few rows may not suit it. If the trials fail too, they will say why.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            model.fit(take_rows(data.X, rows), data.labels[rows][:, commonest], schema)
            parts.append(model.fitted_.states["learner"]["models"])
        try:
            sklearn_objects.from_bytes(sklearn_objects.to_bytes(parts)[0])
        except ValueError as error:
            raise InputError(
                f"The learner {name} could not be registered if it won. {error}"
            ) from None
