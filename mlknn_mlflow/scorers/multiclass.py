"""The learners other than ML-kNN for rows with exactly one class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.multiclass import OneVsOneClassifier, OutputCodeClassifier

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.estimators import (
    BASES,
    C_AXIS,
    K_AXIS,
    KERNELS,
    BinaryModel,
    Reduction,
    SklearnScorer,
    kernel_axis,
    too_many_pairs,
)
from mlknn_mlflow.scorers.multilabel import BinaryRelevance
from mlknn_mlflow.scorers.parameters import Choice, Count, Number, parameter
from mlknn_mlflow.scorers.search_space import Axis, DataProfile

_FEWEST_BITS = 12  # In a shorter random code, two classes too often get the same code word.


@dataclass(frozen=True)
class Softmax(SklearnScorer):
    """Multinomial logistic regression."""

    C: float = parameter(1.0, Number())

    tasks = ("multi-class",)
    starts = (
        {"C": 0.3},
        {"C": 30.0},
    )

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return BASES["logistic"](self).fit(rows, Y.argmax(axis=1))

    @classmethod
    def axes(cls, profile: DataProfile) -> Sequence[Axis]:
        return [C_AXIS]


class TwoClassLogistic(Softmax):
    tasks = ("binary",)


@dataclass(frozen=True)
class TwoClassSvm(SklearnScorer):
    C: float = parameter(1.0, Number())
    kernel: str = parameter("rbf", Choice(KERNELS))

    tasks = ("binary",)
    starts = (
        {"C": 3.0},
        {"C": 0.3, "kernel": "linear"},
    )

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return BinaryModel(BASES["svm"](self)).fit(rows, Y.argmax(axis=1))

    @classmethod
    def axes(cls, profile: DataProfile) -> Sequence[Axis]:
        return [C_AXIS, kernel_axis(profile)]


@dataclass(frozen=True)
class TwoClassKnn(SklearnScorer):
    k: int = parameter(10, Count())

    tasks = ("binary",)
    starts = ({"k": 10},)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return BinaryModel(BASES["knn"](self)).fit(rows, Y.argmax(axis=1))

    @classmethod
    def axes(cls, profile: DataProfile) -> Sequence[Axis]:
        return [K_AXIS]


class OneVsOne(Reduction):
    """A vote among the models for each pair of classes."""

    tasks = ("multi-class",)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return OneVsOneClassifier(self.base_model()).fit(rows, Y.argmax(axis=1))

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        if models.n_classes_ == 2:
            return models.estimators_[0].predict_proba(rows)
        # The score is the number of votes, plus a confidence within ±⅓ that breaks ties.
        return (models.decision_function(rows) + 0.5) / models.n_classes_

    @classmethod
    def why_unsupported(cls, profile: DataProfile) -> str | None:
        return too_many_pairs(profile) or super().why_unsupported(profile)


@dataclass(frozen=True)
class OutputCodes(Reduction):
    """Error-correcting output codes: each class has a random code, and the nearest code wins."""

    code_size: float = parameter(1.5, Number())

    tasks = ("multi-class",)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        size = max(self.code_size, _FEWEST_BITS / Y.shape[1])
        codes = OutputCodeClassifier(self.base_model(), code_size=size, random_state=0)
        return codes.fit(rows, Y.argmax(axis=1))

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        """Score the classes as scikit-learn's `predict` does, which returns no scores itself."""
        bits = np.column_stack([bit.decision_function(rows) for bit in models.estimators_])
        distances = cdist(bits, models.code_book_, "sqeuclidean")
        return softmax(-2 * distances / bits.shape[1], axis=1)

    @classmethod
    def axes(cls, profile: DataProfile) -> Sequence[Axis]:
        return [*super().axes(profile), Axis("code_size", (1.5, 3.0))]


class OneVsRest(BinaryRelevance):
    """One model for each class, of which the most confident one wins."""

    tasks = ("multi-class",)
