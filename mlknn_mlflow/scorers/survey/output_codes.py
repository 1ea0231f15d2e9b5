"""Error-correcting output codes: each class has a random word, and the nearest word wins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.multiclass import OutputCodeClassifier

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Axis, Profile
from mlknn_mlflow.scorers.parameters import Number, parameter
from mlknn_mlflow.scorers.survey.base import (
    Reduction,
)

_FEWEST_BITS = 12  # in a shorter random code, two classes too often get the same word


@dataclass(frozen=True)
class OutputCodes(Reduction):
    code_size: float = parameter(1.5, Number())

    tasks = ("multi-class",)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        size = max(self.code_size, _FEWEST_BITS / Y.shape[1])
        codes = OutputCodeClassifier(self.base_model(), code_size=size, random_state=0)
        return codes.fit(rows, Y.argmax(axis=1))

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        """As in scikit-learn's `predict`, which gives no scores."""
        bits = np.column_stack([bit.decision_function(rows) for bit in models.estimators_])
        distances = cdist(bits, models.code_book_, "sqeuclidean")
        return softmax(-2 * distances / bits.shape[1], axis=1)

    @classmethod
    def axes(cls, profile: Profile) -> Sequence[Axis]:
        return [*super().axes(profile), Axis("code_size", (1.5, 3.0))]
