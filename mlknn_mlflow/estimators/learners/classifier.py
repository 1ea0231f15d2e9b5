"""One estimator for all the alternative learners."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.estimators.base import LeftOut, MultiLabelClassifier
from mlknn_mlflow.estimators.learners.binary import BASES, KERNELS
from mlknn_mlflow.estimators.learners.methods import METHODS
from mlknn_mlflow.estimators.learners.quiet import quietly
from mlknn_mlflow.estimators.memo import Memo
from mlknn_mlflow.features.magnitudes import saturate
from mlknn_mlflow.neighbors.groups import Groups, parts_of
from mlknn_mlflow.schema.rows import Matrix

_LARGEST = 1e30  # scikit-learn's trees work in float32, and liblinear may never end beyond it


class LearnerClassifier(MultiLabelClassifier):
    """A learner other than ML-kNN, with ML-kNN's feature preparation, cut and storage.

    Parameters
    ----------
    learner : the method's name
        For labels: "binary_relevance", "classifier_chain", "calibrated_label_ranking", "mldt".
        For classes: "softmax", "one_vs_one", "one_vs_rest", "ecoc".
        For two classes: "logistic", "svm", "knn".
    base : "logistic", "svm", "knn" or a scikit-learn classifier
        The two-class model that a reduction is made of.
    C, kernel, k : the inverse penalty; "rbf" or "linear" for `svm`; the neighbours of `knn`
    chains : how many label orders `classifier_chain` averages
    code_size : the bits per class of `ecoc`
    max_depth, min_samples_leaf : the limits of the `mldt` tree
    scaling, feature_weights, dates, cut_for : as for `MLkNNClassifier`
    """

    def __init__(
        self,
        learner: str = "binary_relevance",
        base: str | BaseEstimator = "logistic",
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        k: int = 10,
        chains: int = 1,
        code_size: float = 1.5,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        scaling: str = "none",
        feature_weights: str = "none",
        dates: str = "all",
        cut_for: str | None = None,
    ) -> None:
        self.learner = learner
        self.base = base
        self.C = C
        self.kernel = kernel
        self.k = k
        self.chains = chains
        self.code_size = code_size
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.scaling = scaling
        self.feature_weights = feature_weights
        self.dates = dates
        self.cut_for = cut_for

    def _fit_scores(
        self, rows: Matrix, Y: np.ndarray, groups: Groups, memo: Memo
    ) -> LeftOut | None:
        self._check_parameters()
        if METHODS[self.learner].one_class_per_row and (Y.sum(axis=1) != 1).any():
            raise InputError(f"{self.learner} needs exactly one class in every row.")
        if self.learner in BASES and Y.shape[1] > 2:
            raise InputError(
                f"{self.learner} takes two classes, not {Y.shape[1]}. Use one_vs_rest."
            )
        rows = saturate(rows, _LARGEST)
        self._fitted = self._fit_rows(rows, Y)
        return LeftOut(self._cross_fit(rows, Y, groups), Y) if self.cut_for else None

    def _scores(self, rows: Matrix, memo: Memo) -> np.ndarray:
        return self._score_rows(self._fitted, saturate(rows, _LARGEST))

    def _fit_rows(self, rows: Matrix, Y: np.ndarray) -> dict[str, Any]:
        """A label that no row has, or that all have, needs no model."""
        shares = Y.mean(axis=0)
        varies = (shares > 0) & (shares < 1)
        with quietly():
            models = METHODS[self.learner].fit(self, rows, Y[:, varies]) if varies.any() else None
        return {"shares": shares, "varies": varies, "models": models}

    def _score_rows(self, fitted: dict[str, Any], rows: Matrix) -> np.ndarray:
        scores = np.tile(fitted["shares"], (rows.shape[0], 1))
        if fitted["varies"].any() and len(scores):
            with quietly():
                scores[:, fitted["varies"]] = METHODS[self.learner].score(fitted["models"], rows)
        return scores

    def _cross_fit(self, rows: Matrix, Y: np.ndarray, groups: Groups) -> np.ndarray:
        """Let each half of the rows score the other, for about the price of one more fit."""
        by_label_set = np.lexsort(Y.T)
        half = parts_of(None if groups is None else groups[by_label_set], len(Y), 2)
        halves = by_label_set[half == 0], by_label_set[half == 1]
        scores = np.empty(Y.shape)
        for train, held in (halves, halves[::-1]):
            scores[held] = self._score_rows(self._fit_rows(rows[train], Y[train]), rows[held])
        return scores

    def _check_parameters(self) -> None:
        check_choice("learner", self.learner, METHODS)
        check_choice("kernel", self.kernel, KERNELS)
        if not isinstance(self.base, BaseEstimator):
            check_choice("base", self.base, BASES)
        for name, value in self.get_params(deep=False).items():
            if name in ("k", "chains") and (not isinstance(value, Integral) or value < 1):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
            if name in ("C", "code_size") and (not isinstance(value, Real) or value <= 0):
                raise InputError(f"{name} must be a number above 0, not {value!r}.")

    def _export_scorer(self) -> dict[str, Any]:
        return self._fitted

    def _restore_scorer(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        self._fitted = state


class CalibratedLabelRanking(LearnerClassifier):
    """Rank labels by pairwise models, and split the ranking at a virtual label.

    The method of Fürnkranz, Hüllermeier, Loza Mencía and Brinker (2008). Each pair of labels gets
    a model, fitted on the rows that have just one of the two. Each label also duels a virtual
    label, which it beats where it is relevant. The labels that win more duels than the virtual one
    are predicted; at equal wins, their duel with it decides. n labels take n (n + 1) / 2 models.

    The parameters are those of `LearnerClassifier`.

    Examples
    --------
    >>> X = [[0.0], [0.2], [0.4], [5.0], [5.2], [5.4]]
    >>> Y = [[1, 0, 1]] * 3 + [[0, 1, 1]] * 3
    >>> CalibratedLabelRanking().fit(X, Y).predict([[0.1], [5.1]]).tolist()
    [[1, 0, 1], [0, 1, 1]]
    """

    learner = "calibrated_label_ranking"

    def __init__(
        self,
        base: str | BaseEstimator = "logistic",
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        k: int = 10,
        scaling: str = "none",
        feature_weights: str = "none",
        dates: str = "all",
        cut_for: str | None = None,
    ) -> None:
        self.base = base
        self.C = C
        self.kernel = kernel
        self.k = k
        self.scaling = scaling
        self.feature_weights = feature_weights
        self.dates = dates
        self.cut_for = cut_for
