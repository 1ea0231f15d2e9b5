"""One logistic regression for each label, on the votes for all labels."""

import numpy as np
from scipy.special import expit

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.scorers.base import State, Training
from mlknn_mlflow.scorers.postprocessors.base import (
    Postprocessor,
    affine,
)
from mlknn_mlflow.scorers.postprocessors.newton import fit_logistic


class Logistic(Postprocessor):
    def learn(self, votes: Scores, training: Training, k: int) -> State:
        weights, intercept = fit_logistic(votes.matrix, training.sample_labels.toarray())
        return {"weights": weights, "intercept": intercept}

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return expit(affine(state, votes.matrix))
