"""Zhang and Zhou's posterior: how likely a label is, given the number of its votes."""

import numpy as np

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.scorers.base import State, Training, require_fitting
from mlknn_mlflow.scorers.postprocessors.base import (
    Postprocessor,
    whole_votes,
)


class Bayes(Postprocessor):
    needs_all_labels = False

    def learn(self, votes: Scores, training: Training, k: int) -> State:
        truth, (candidates, shares) = training.sample_labels, votes
        n_rows, n_labels = truth.shape
        cells = (whole_votes(shares, k) * n_labels + candidates.labels) * 2 + candidates.among(
            truth
        )
        counts = np.bincount(cells, minlength=(k + 1) * n_labels * 2).reshape(k + 1, n_labels, 2)
        relevant = np.bincount(truth.indices, minlength=n_labels)
        totals = np.column_stack([n_rows - relevant, relevant])
        counts[0] += totals - counts.sum(axis=0)  # a label that is no candidate got no vote
        joint = (totals + 1) / (n_rows + 2) * (counts + 1) / (totals + k + 1)
        return {"posterior": joint[..., 1] / joint.sum(axis=2)}

    def restore(self, stored: State, training: Training) -> State:
        state = super().restore(stored, training)
        require_fitting(
            state["posterior"].shape == (state["_k"] + 1, training.n_labels), "posterior"
        )
        return state

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return state["posterior"][whole_votes(votes.values, k), votes.candidates.labels]
