"""Calibrated label ranking, the one reduction that scikit-learn lacks."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import clone

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Profile
from mlknn_mlflow.scorers.survey.base import Reduction, too_many_pairs


class LabelRanking(Reduction):
    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        """A label beats the virtual label where it is relevant, and another where only it is."""
        base, pairs = self.base_model(), []
        for first, second in combinations(Y.T, 2):
            differ = first != second
            pairs.append(clone(base).fit(rows[differ], first[differ]))
        return {"virtual": [clone(base).fit(rows, label) for label in Y.T], "pairs": pairs}

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        """Above ½ for a label that wins more duels than the virtual label does."""
        relevance = np.column_stack([model.probability(rows) for model in models["virtual"]])
        n_labels = relevance.shape[1]
        wins = (relevance > 0.5).astype(float)
        virtual_wins = n_labels - wins.sum(axis=1, keepdims=True)
        pairs = combinations(range(n_labels), 2)
        for (first, second), model in zip(pairs, models["pairs"], strict=True):
            outcome = (np.sign(model.decision_function(rows)) + 1) / 2  # a draw is half a win
            wins[:, first] += outcome
            wins[:, second] += 1 - outcome
        tie_break = (relevance - 0.5) / 4  # too small to outweigh half a win
        return 0.5 + (wins - virtual_wins + tie_break) / (2 * n_labels + 0.25)

    @classmethod
    def why_unsupported(cls, profile: Profile) -> str | None:
        return too_many_pairs(profile) or super().why_unsupported(profile)
