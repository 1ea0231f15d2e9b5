"""Least squares from the votes for all labels to the 0/1 labels."""

import numpy as np

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.scorers.base import State, Training
from mlknn_mlflow.scorers.postprocessors.base import (
    Postprocessor,
    affine,
    least_squares,
)


class Linear(Postprocessor):
    def learn(self, votes: Scores, training: Training, k: int) -> State:
        return least_squares(votes.matrix * k, training.sample_labels.toarray())

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return affine(state, votes.matrix * k)
