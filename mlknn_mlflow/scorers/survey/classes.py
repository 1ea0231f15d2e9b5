"""One of the base models on its own, for one class in each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Axis, Point, Profile
from mlknn_mlflow.scorers.parameters import Choice, Count, Number, parameter
from mlknn_mlflow.scorers.survey.base import (
    C_AXIS,
    K_AXIS,
    SklearnScorer,
    kernel_axis,
)
from mlknn_mlflow.scorers.survey.binary import BASES, KERNELS, BinaryModel


@dataclass(frozen=True)
class Softmax(SklearnScorer):
    C: float = parameter(1.0, Number())

    tasks = ("multi-class",)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return BASES["logistic"](self).fit(rows, Y.argmax(axis=1))

    @classmethod
    def axes(cls, profile: Profile) -> Sequence[Axis]:
        return [C_AXIS]

    @classmethod
    def starts(cls, profile: Profile) -> Sequence[Point]:
        return [{"C": 0.3}, {"C": 30.0}]


class TwoClassLogistic(Softmax):
    tasks = ("binary",)


@dataclass(frozen=True)
class TwoClassSvm(SklearnScorer):
    C: float = parameter(1.0, Number())
    kernel: str = parameter("rbf", Choice(KERNELS))

    tasks = ("binary",)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return BinaryModel(BASES["svm"](self)).fit(rows, Y.argmax(axis=1))

    @classmethod
    def axes(cls, profile: Profile) -> Sequence[Axis]:
        return [C_AXIS, kernel_axis(profile)]

    @classmethod
    def starts(cls, profile: Profile) -> Sequence[Point]:
        return [{"C": 3.0}, {"C": 0.3, "kernel": "linear"}]


@dataclass(frozen=True)
class TwoClassKnn(SklearnScorer):
    k: int = parameter(10, Count())

    tasks = ("binary",)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return BinaryModel(BASES["knn"](self)).fit(rows, Y.argmax(axis=1))

    @classmethod
    def axes(cls, profile: Profile) -> Sequence[Axis]:
        return [K_AXIS]

    @classmethod
    def starts(cls, profile: Profile) -> Sequence[Point]:
        return [{"k": 10}]
