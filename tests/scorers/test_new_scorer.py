"""A scorer is one class and one line of registration."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from mlknn_mlflow import load_model, tune
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.scorers.base import SimpleLearner
from mlknn_mlflow.scorers.parameters import Number, parameter
from mlknn_mlflow.scorers.registry import LEARNERS
from mlknn_mlflow.scorers.search_space import Axis, SearchSpace
from tests.support import numeric_table


@dataclass(frozen=True)
class Centroids(SimpleLearner):
    slope: float = parameter(1.0, Number())

    def fit(self, training):
        return {"centres": training.labels.T @ training.rows / training.labels.sum(axis=0)[:, None]}

    def score(self, state, rows):
        return Scores.of(
            expit(
                self.slope * (np.linalg.norm(rows, axis=1)[:, None] - cdist(rows, state["centres"]))
            )
        )

    @classmethod
    def space(cls, profile):
        return SearchSpace([Axis("slope", (1.0, 3.0))])


def test_it_is_searched_stored_and_loaded(store, monkeypatch):
    monkeypatch.setitem(LEARNERS.places, "centroids", f"{__name__}:Centroids")
    table = numeric_table()
    result = tune(table, 3, labels="tags", learners="centroids", slope="2,5")
    assert result.best_params["slope"] in (2, 5)
    assert result.test["macro_auc"] > 0.8
    X = table.drop(columns="tags")
    np.testing.assert_array_equal(load_model(result.model_uri).predict(X), result.model.predict(X))
