"""The learners other than ML-kNN for rows with several labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.tree import DecisionTreeClassifier

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.estimators import Reduction, SklearnScorer, too_many_pairs
from mlknn_mlflow.scorers.parameters import Count, parameter
from mlknn_mlflow.scorers.search_space import Axis, DataProfile


class BinaryRelevance(Reduction):
    """Binary relevance, which fits one model for each label."""

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return OneVsRestClassifier(self.base_model()).fit(rows, Y)

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        # For a single label, scikit-learn returns two columns.
        return models.predict_proba(rows)[:, -len(models.estimators_) :]


@dataclass(frozen=True)
class Chains(Reduction):
    """Classifier chains, in which each label's model also sees the labels before it."""

    chains: int = parameter(1, Count())

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return [
            ClassifierChain(self.base_model(), order="random", random_state=seed).fit(rows, Y)
            for seed in range(self.chains)
        ]

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        return np.mean([chain.predict_proba(rows) for chain in models], axis=0)

    @classmethod
    def axes(cls, profile: DataProfile) -> Sequence[Axis]:
        return [*super().axes(profile), Axis("chains", (1, 3))]


class LabelRanking(Reduction):
    """Calibrated label ranking, which is the only one of these that scikit-learn lacks."""

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        """Fit a model for each label against the virtual label, and for each pair of labels."""
        base, pairs = self.base_model(), []
        for first, second in combinations(Y.T, 2):
            differ = first != second
            pairs.append(clone(base).fit(rows[differ], first[differ]))
        return {"virtual": [clone(base).fit(rows, label) for label in Y.T], "pairs": pairs}

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        """Give a score above 0.5 to a label that wins more comparisons than the virtual label."""
        relevance = np.column_stack([model.probability(rows) for model in models["virtual"]])
        n_labels = relevance.shape[1]
        wins = (relevance > 0.5).astype(float)
        virtual_wins = n_labels - wins.sum(axis=1, keepdims=True)
        pairs = combinations(range(n_labels), 2)
        for (first, second), model in zip(pairs, models["pairs"], strict=True):
            # A draw counts as half a win.
            outcome = (np.sign(model.decision_function(rows)) + 1) / 2
            wins[:, first] += outcome
            wins[:, second] += 1 - outcome
        tie_break = (relevance - 0.5) / 4  # This is too small to outweigh half a win.
        return 0.5 + (wins - virtual_wins + tie_break) / (2 * n_labels + 0.25)

    @classmethod
    def why_unsupported(cls, profile: DataProfile) -> str | None:
        return too_many_pairs(profile) or super().why_unsupported(profile)


@dataclass(frozen=True)
class Tree(SklearnScorer):
    """One decision tree, which splits by the summed entropy of the labels."""

    max_depth: int | None = parameter(None, Count())
    min_samples_leaf: int = parameter(1, Count())
    starts = ({"min_samples_leaf": 10, "max_depth": 16},)

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        limits = {"max_depth": self.max_depth, "min_samples_leaf": self.min_samples_leaf}
        return DecisionTreeClassifier(criterion="entropy", random_state=0, **limits).fit(rows, Y)

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        return np.reshape(models.predict_proba(rows), (models.n_outputs_, -1, 2))[:, :, 1].T

    @classmethod
    def axes(cls, profile: DataProfile) -> Sequence[Axis]:
        return [Axis("min_samples_leaf", range(1, 51)), Axis("max_depth", (4, 8, 16, 64))]
