"""The classifiers for the learners other than ML-kNN."""

from typing import Any, Self

from sklearn.base import BaseEstimator

from mlknn_mlflow.model.classifier import MultiLabelClassifier
from mlknn_mlflow.model.mlknn import MLkNNClassifier


class LearnerClassifier(MultiLabelClassifier):
    """Any learner by its name, with ML-kNN's feature preparation, threshold and storage.

    Parameters
    ----------
    learner : str or scikit-learn classifier, default "binary_relevance"
        Anything that `tune` takes among its `learners`.
    **params
        That learner's parameters; and `scaling`, `feature_weights`, `dates`, `cut_for` and
        `min_precision`, as for `MLkNNClassifier`.
    """

    def __init__(self, learner: Any = "binary_relevance", **params: Any) -> None:
        self.learner = learner
        self._params = params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {"learner": self.learner, **self._params}
        for name, value in list(params.items()):
            if deep and isinstance(value, BaseEstimator):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `learner__C` sets the parameter C of an estimator, as in a Pipeline."""
        nested = {name: params.pop(name) for name in list(params) if "__" in name}
        self.learner = params.pop("learner", self.learner)
        self._params = self._params | params
        for name, value in nested.items():
            owner, _, key = name.partition("__")
            if isinstance(estimator := self.get_params(deep=False).get(owner), BaseEstimator):
                estimator.set_params(**{key: value})
            else:  # One of our learners has no estimator to hold it.
                self._params[name.removeprefix("learner__")] = value
        return self


class CalibratedLabelRanking(MultiLabelClassifier):
    """Rank labels by pairwise models, and split the ranking at a virtual label.

    Each pair of labels gets a model, fitted on the rows that have just one of the two. Each label
    also duels a virtual label, which it beats where it is relevant. The labels that win more duels
    than the virtual one are predicted; at equal wins, their duel with it decides. n labels take
    n (n + 1) / 2 models.

    Parameters
    ----------
    base : {"logistic", "svm", "knn"} or a scikit-learn classifier, default "logistic"
        The two-class model.
    C : float, default 1.0
        The inverse penalty of "logistic" and "svm".
    kernel : {"rbf", "linear"}, default "rbf"
        The kernel of "svm".
    k : int, default 10
        The neighbours of "knn".
    scaling, feature_weights, dates, cut_for, min_precision
        As for `MLkNNClassifier`.

    References
    ----------
    Fürnkranz, Hüllermeier, Loza Mencía and Brinker (2008). Multilabel classification via
    calibrated label ranking.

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
        min_precision: float | None = None,
    ) -> None:
        self.base = base
        self.C = C
        self.kernel = kernel
        self.k = k
        self.scaling = scaling
        self.feature_weights = feature_weights
        self.dates = dates
        self.cut_for = cut_for
        self.min_precision = min_precision


_DEDICATED_CLASSES = {each.learner: each for each in (MLkNNClassifier, CalibratedLabelRanking)}


def classifier_for(learner: Any, params: dict[str, Any]) -> MultiLabelClassifier:
    model_params = {name: value for name, value in params.items() if name != "learner"}
    if isinstance(learner, str) and learner in _DEDICATED_CLASSES:
        return _DEDICATED_CLASSES[learner](**model_params)
    return LearnerClassifier(learner, **model_params)
