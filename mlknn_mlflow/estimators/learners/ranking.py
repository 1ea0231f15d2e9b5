"""Calibrated label ranking, the one reduction that scikit-learn lacks."""

from itertools import combinations

import numpy as np
from sklearn.base import clone

from mlknn_mlflow.estimators.learners.binary import BinaryModel
from mlknn_mlflow.schema.rows import Matrix

Duels = dict[str, list[BinaryModel]]


def fit_duels(base: BinaryModel, rows: Matrix, Y: np.ndarray) -> Duels:
    """A label beats the virtual label where it is relevant, and another where only it is."""
    pairs = []
    for first, second in combinations(Y.T, 2):
        differ = first != second
        pairs.append(clone(base).fit(rows[differ], first[differ]))
    return {"virtual": [clone(base).fit(rows, label) for label in Y.T], "pairs": pairs}


def score_duels(duels: Duels, rows: Matrix) -> np.ndarray:
    """Above ½ for a label that wins more duels than the virtual label does."""
    relevance = np.column_stack([model.probability(rows) for model in duels["virtual"]])
    n_labels = relevance.shape[1]
    wins = (relevance > 0.5).astype(float)
    virtual_wins = n_labels - wins.sum(axis=1, keepdims=True)
    pairs = combinations(range(n_labels), 2)
    for (first, second), model in zip(pairs, duels["pairs"], strict=True):
        outcome = (np.sign(model.decision_function(rows)) + 1) / 2  # a draw is half a win
        wins[:, first] += outcome
        wins[:, second] += 1 - outcome
    tie_break = (relevance - 0.5) / 4  # too small to outweigh half a win
    return 0.5 + (wins - virtual_wins + tie_break) / (2 * n_labels + 0.25)
