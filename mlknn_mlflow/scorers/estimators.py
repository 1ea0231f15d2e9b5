"""What the learners that are made of scikit-learn estimators have in common."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import Tags

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.magnitudes import saturate
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import SimpleLearner, State, Training
from mlknn_mlflow.scorers.parameters import Choice, Count, Number, parameter
from mlknn_mlflow.scorers.search_space import Axis, DataProfile, Params, SearchSpace

C_AXIS = Axis("C", (0.003, 0.03, 0.3, 3.0, 30.0))
K_AXIS = Axis("k", range(1, 51))
# scikit-learn's trees use float32, and liblinear may never finish with larger values.
_LARGEST = 1e30
_MOST_PAIRS = 2_000
# Kernel SVMs and kNN compare every pair of rows for each label. So many pairs take seconds.
_MOST_COMPARISONS = 50_000_000


def _logistic(settings: Any) -> LogisticRegression:
    return LogisticRegression(alpha=1 / settings.C, max_iter=200)


KERNELS: dict[str, Callable[..., BaseEstimator]] = {
    "rbf": SVC,
    # The dual solver shares one random generator between threads, so its results would vary.
    "linear": lambda C: LinearSVC(C=C, dual=False),
}
BASES: dict[str, Callable[[Any], BaseEstimator]] = {
    "logistic": _logistic,
    "svm": lambda settings: KERNELS[settings.kernel](C=settings.C),
    "knn": lambda settings: KNeighborsClassifier(settings.k, algorithm="brute"),
}


class BinaryModel(ClassifierMixin, BaseEstimator):
    """Wrap a classifier so that it gives the probability of class 1, even from very few rows.

    Stored models refer to this class by name, so moving or renaming it needs a migration.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: Matrix, y: np.ndarray) -> Self:
        self.classes_ = np.array([0, 1])
        self.share_ = float(y.mean()) if len(y) else 0.5
        self.estimator_ = None
        if len(np.unique(y)) == 2:
            estimator = clone(self.estimator)
            if isinstance(estimator, KNeighborsClassifier):
                estimator.n_neighbors = min(estimator.n_neighbors, len(y))
            self.estimator_ = estimator.fit(X, y)
        return self

    def probability(self, X: Matrix) -> np.ndarray:
        if self.estimator_ is None:
            return np.full(X.shape[0], self.share_)
        if hasattr(self.estimator_, "predict_proba"):
            return self.estimator_.predict_proba(X)[:, 1]
        if hasattr(self.estimator_, "decision_function"):
            # Platt's scaling would cost five more fits, and the threshold calibrates anyway.
            return expit(2 * self.estimator_.decision_function(X))
        return self.estimator_.predict(X).astype(float)

    def predict_proba(self, X: Matrix) -> np.ndarray:
        probability = self.probability(X)
        return np.column_stack([1 - probability, probability])

    def decision_function(self, X: Matrix) -> np.ndarray:
        """Return values from −1 to 1, like the bits of an output code."""
        return 2 * self.probability(X) - 1

    def predict(self, X: Matrix) -> np.ndarray:
        return (self.probability(X) > 0.5).astype(int)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SklearnScorer(SimpleLearner):
    """The base class of learners that consist of scikit-learn estimators.

    A label that no row has, or that all rows have, needs no model and is not passed to subclasses.
    """

    tasks: ClassVar[Collection[str]] = ("multi-label",)
    starts: ClassVar[Sequence[Params]] = ()
    """Good configurations, which a search tries first."""

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        """Fit and return the estimators, alone or in lists and dicts."""
        raise NotImplementedError

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        return models.predict_proba(rows)

    def fit(self, training: Training) -> State:
        Y = training.Y
        if "multi-label" not in self.tasks and (Y.sum(axis=1) != 1).any():
            raise InputError("This learner needs exactly one class in every row.")
        if self.tasks == ("binary",) and Y.shape[1] > 2:
            raise InputError(f"This learner takes two classes, not {Y.shape[1]}. Use one_vs_rest.")
        shares, rows = Y.mean(axis=0), self._bounded(training.rows)
        varies = (shares > 0) & (shares < 1)
        models = self.fit_models(rows, Y[:, varies]) if varies.any() else None
        return {"shares": shares, "varies": varies, "models": models}

    def score(self, state: State, rows: Matrix) -> Scores:
        scores = np.tile(state["shares"], (rows.shape[0], 1))
        if state["varies"].any() and len(scores):
            scores[:, state["varies"]] = self.score_with(state["models"], self._bounded(rows))
        return Scores.of(scores)

    @classmethod
    def space(cls, profile: DataProfile) -> SearchSpace:
        return SearchSpace([*cls.axes(profile), *profile.feature_axes], cls.starts)

    @classmethod
    def axes(cls, profile: DataProfile) -> Sequence[Axis]:
        """Declare the values to search for the learner's parameters."""
        return ()

    def _bounded(self, rows: Matrix) -> Matrix:
        return saturate(rows, _LARGEST) if self.reads == "features" else rows


@dataclass(frozen=True)
class Reduction(SklearnScorer):
    """A learner that reduces the problem to two-class models."""

    base: Any = parameter("logistic", Choice(BASES, or_instance_of=(BaseEstimator,)))
    C: float = parameter(1.0, Number())
    kernel: str = parameter("rbf", Choice(KERNELS))
    k: int = parameter(10, Count())

    starts = tuple({"base": base, "C": 3.0 if base == "svm" else 0.3, "k": 10} for base in BASES)

    def base_model(self) -> BinaryModel:
        return BinaryModel(BASES[self.base](self) if isinstance(self.base, str) else self.base)

    @classmethod
    def axes(cls, profile: DataProfile) -> Sequence[Axis]:
        return [
            Axis("base", tuple(BASES) if _compares_rows_in_time(profile) else ("logistic", "svm")),
            C_AXIS._replace(when=lambda params: params["base"] != "knn"),
            kernel_axis(profile)._replace(when=lambda params: params["base"] == "svm"),
            K_AXIS._replace(when=lambda params: params["base"] == "knn"),
        ]


def _compares_rows_in_time(profile: DataProfile) -> bool:
    return profile.n_rows**2 * profile.n_labels <= _MOST_COMPARISONS


def kernel_axis(profile: DataProfile) -> Axis:
    return Axis("kernel", tuple(KERNELS) if _compares_rows_in_time(profile) else ("linear",))


def too_many_pairs(profile: DataProfile) -> str | None:
    pairs = profile.n_labels * (profile.n_labels - 1) // 2
    if pairs <= _MOST_PAIRS:
        return None
    return (
        f"{profile.n_labels:,} labels need {pairs:,} pairwise models, "
        f"and the limit is {_MOST_PAIRS:,}."
    )
