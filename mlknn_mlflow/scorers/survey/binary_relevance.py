"""One model for each label."""

from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.survey.base import Reduction


class BinaryRelevance(Reduction):
    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return OneVsRestClassifier(self.base_model()).fit(rows, Y)

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        return models.predict_proba(rows)[:, -len(models.estimators_) :]  # one label gives two


class OneVsRest(BinaryRelevance):
    tasks = ("multi-class",)
