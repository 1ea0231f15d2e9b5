"""A threshold for each row, predicted from its votes."""

import numpy as np

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.scorers.base import State, Training
from mlknn_mlflow.scorers.postprocessors.base import (
    Postprocessor,
    affine,
    least_squares,
    whole_votes,
)


class RowThreshold(Postprocessor):
    def learn(self, votes: Scores, training: Training, k: int) -> State:
        Y = training.sample_labels.toarray()
        best = np.empty((len(Y), 1))
        _find_thresholds(whole_votes(votes.matrix, k), Y, np.empty(k + 1, np.int64), best)
        return least_squares(votes.matrix * k, best)

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return votes.matrix - affine(state, votes.matrix * k) / k + 0.5


@kernel
def _find_thresholds(
    votes: np.ndarray, Y: np.ndarray, change: np.ndarray, best: np.ndarray
) -> None:
    """For each row, the middle of the lowest run of thresholds that make the fewest mistakes.

    `change` is room for the change in mistakes as the threshold rises past each number of votes.
    """
    for row in range(len(Y)):
        change[:] = 0
        for label in range(Y.shape[1]):
            change[votes[row, label]] += 1 if Y[row, label] else -1
        mistakes = fewest = first = last = 0
        for level in range(1, len(change) + 1):
            mistakes += change[level - 1]
            if mistakes < fewest:
                fewest, first, last = mistakes, level, level
            elif mistakes == fewest and last == level - 1:
                last = level
        best[row, 0] = (first + last) / 2 - 0.5
