"""The two-class models that every reduction is made of."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import Tags

from mlknn_mlflow.schema.rows import Matrix


def _logistic(settings: Any) -> LogisticRegression:
    model = LogisticRegression(max_iter=200)
    if "alpha" in model.get_params():  # which replaces C from scikit-learn 1.10 on
        return model.set_params(alpha=1 / settings.C)
    return model.set_params(C=settings.C)


KERNELS: dict[str, Callable[..., BaseEstimator]] = {
    "rbf": SVC,
    # The dual solver draws from one generator for all threads, so its results would vary.
    "linear": lambda C: LinearSVC(C=C, dual=False),
}
BASES: dict[str, Callable[[Any], BaseEstimator]] = {
    "logistic": _logistic,
    "svm": lambda settings: KERNELS[settings.kernel](C=settings.C),
    "knn": lambda settings: KNeighborsClassifier(settings.k, algorithm="brute"),
}


class BinaryModel(ClassifierMixin, BaseEstimator):
    """Any classifier, made to give a probability of 1 from however few rows of 0 and 1.

    Stored models name this class, so moving or renaming it takes a migration.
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
        # Platt's scaling would cost five more fits; the threshold calibrates later.
        return expit(2 * self.estimator_.decision_function(X))

    def predict_proba(self, X: Matrix) -> np.ndarray:
        probability = self.probability(X)
        return np.column_stack([1 - probability, probability])

    def decision_function(self, X: Matrix) -> np.ndarray:
        """From −1 to 1, like the bits of an output code."""
        return 2 * self.probability(X) - 1

    def predict(self, X: Matrix) -> np.ndarray:
        return (self.probability(X) > 0.5).astype(int)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
