"""One decision tree, on the summed entropy of the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Axis, Point, Profile
from mlknn_mlflow.scorers.parameters import Count, parameter
from mlknn_mlflow.scorers.survey.base import (
    SklearnScorer,
)


@dataclass(frozen=True)
class Tree(SklearnScorer):
    max_depth: int | None = parameter(None, Count())
    min_samples_leaf: int = parameter(1, Count())

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        limits = {"max_depth": self.max_depth, "min_samples_leaf": self.min_samples_leaf}
        return DecisionTreeClassifier(criterion="entropy", random_state=0, **limits).fit(rows, Y)

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        return np.reshape(models.predict_proba(rows), (models.n_outputs_, -1, 2))[:, :, 1].T

    @classmethod
    def axes(cls, profile: Profile) -> Sequence[Axis]:
        return [Axis("min_samples_leaf", range(1, 51)), Axis("max_depth", (4, 8, 16, 64))]

    @classmethod
    def starts(cls, profile: Profile) -> Sequence[Point]:
        return [{"min_samples_leaf": 10, "max_depth": 16}]
