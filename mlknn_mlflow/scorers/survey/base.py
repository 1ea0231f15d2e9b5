"""What the survey's learners share: constant labels, and the base model of a reduction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.magnitudes import saturate
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Axis, Point, Profile
from mlknn_mlflow.scorers.base import Scorer, State, Training
from mlknn_mlflow.scorers.parameters import Choice, Count, Number, parameter
from mlknn_mlflow.scorers.survey.binary import BASES, KERNELS, BinaryModel

C_AXIS = Axis("C", (0.003, 0.03, 0.3, 3.0, 30.0))
K_AXIS = Axis("k", range(1, 51))
_LARGEST = 1e30  # scikit-learn's trees work in float32, and liblinear may never end beyond it
_MOST_PAIRS = 2_000
# Kernel SVMs and kNN compare every pair of rows, once per label. This many take seconds per fit.
_MOST_COMPARISONS = 50_000_000


class SklearnScorer(Scorer):
    """A label that no row has, or that all have, needs no model, so the hooks never see one."""

    tasks: ClassVar[Collection[str]] = ("multi-label",)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        """Give estimators, alone or in lists and dicts."""
        raise NotImplementedError

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        return models.predict_proba(rows)

    def fit(self, training: Training, *inputs: Any) -> State:
        Y = training.Y
        if "multi-label" not in self.tasks and (Y.sum(axis=1) != 1).any():
            raise InputError("This learner needs exactly one class in every row.")
        if self.tasks == ("binary",) and Y.shape[1] > 2:
            raise InputError(f"This learner takes two classes, not {Y.shape[1]}. Use one_vs_rest.")
        shares, rows = Y.mean(axis=0), self._bounded(training.rows)
        varies = (shares > 0) & (shares < 1)
        models = self.fit_models(rows, Y[:, varies]) if varies.any() else None
        return {"shares": shares, "varies": varies, "models": models}

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        scores = np.tile(state["shares"], (rows.shape[0], 1))
        if state["varies"].any() and len(scores):
            scores[:, state["varies"]] = self.score_with(state["models"], self._bounded(rows))
        return Scores.of(scores)

    def _bounded(self, rows: Matrix) -> Matrix:
        return saturate(rows, _LARGEST) if self.reads == "points" else rows


@dataclass(frozen=True)
class Reduction(SklearnScorer):
    """A learner that is made of two-class models."""

    base: Any = parameter("logistic", Choice(BASES, or_instance_of=(BaseEstimator,)))
    C: float = parameter(1.0, Number())
    kernel: str = parameter("rbf", Choice(KERNELS))
    k: int = parameter(10, Count())

    def base_model(self) -> BinaryModel:
        return BinaryModel(BASES[self.base](self) if isinstance(self.base, str) else self.base)

    @classmethod
    def axes(cls, profile: Profile) -> Sequence[Axis]:
        return [
            Axis("base", tuple(BASES) if _compares_rows_in_time(profile) else ("logistic", "svm")),
            C_AXIS._replace(when=lambda point: point["base"] != "knn"),
            kernel_axis(profile)._replace(when=lambda point: point["base"] == "svm"),
            K_AXIS._replace(when=lambda point: point["base"] == "knn"),
        ]

    @classmethod
    def starts(cls, profile: Profile) -> Sequence[Point]:
        return [{"base": base, "C": 3.0 if base == "svm" else 0.3, "k": 10} for base in BASES]


def _compares_rows_in_time(profile: Profile) -> bool:
    return profile.n_rows**2 * profile.n_labels <= _MOST_COMPARISONS


def kernel_axis(profile: Profile) -> Axis:
    return Axis("kernel", tuple(KERNELS) if _compares_rows_in_time(profile) else ("linear",))


def too_many_pairs(profile: Profile) -> str | None:
    pairs = profile.n_labels * (profile.n_labels - 1) // 2
    if pairs <= _MOST_PAIRS:
        return None
    return (
        f"{profile.n_labels:,} labels need {pairs:,} pairwise models, "
        f"and the limit is {_MOST_PAIRS:,}."
    )
