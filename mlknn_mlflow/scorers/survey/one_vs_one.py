"""A vote among models for each pair of classes."""

from typing import Any

import numpy as np
from sklearn.multiclass import OneVsOneClassifier

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Profile
from mlknn_mlflow.scorers.survey.base import Reduction, too_many_pairs


class OneVsOne(Reduction):
    tasks = ("multi-class",)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return OneVsOneClassifier(self.base_model()).fit(rows, Y.argmax(axis=1))

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        if models.n_classes_ == 2:
            return models.estimators_[0].predict_proba(rows)
        # Votes, and confidence within ±⅓ to break their ties.
        return (models.decision_function(rows) + 0.5) / models.n_classes_

    @classmethod
    def why_unsupported(cls, profile: Profile) -> str | None:
        return too_many_pairs(profile) or super().why_unsupported(profile)
