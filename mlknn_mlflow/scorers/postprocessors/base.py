"""What the post-processors share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training


@dataclass(frozen=True)
class Postprocessor(Scorer):
    """It is fitted on out-of-sample votes. These come as shares; times k, they are counts."""

    votes: Scorer
    k: int

    role = "postprocessor"
    is_costly = False
    takes_votes = True

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        return (self.votes,)

    def fit(self, training: Training, *inputs: Any) -> State:
        k = training.voters(self.k)
        return {"_k": k, **self.learn(inputs[0], training, k)}

    def restore(self, stored: State, training: Training) -> State:
        return {"_k": training.voters(self.k), **stored}

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        (votes,) = inputs
        return votes._replace(values=self.apply(state, votes, state["_k"]).ravel())

    def learn(self, votes: Scores, training: Training, k: int) -> State:
        return {}

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        """A score for each candidate."""
        raise NotImplementedError


def whole_votes(shares: np.ndarray, k: int) -> np.ndarray:
    if np.isnan(shares).any():  # it would pass the clip, and become an index
        raise ValueError("The votes hold NaN.")
    return np.rint(shares * k).clip(0, k).astype(np.intp)


def least_squares(votes: np.ndarray, targets: np.ndarray) -> State:
    """The minimum-norm solution on centred votes, which may well be singular."""
    centre = votes.mean(axis=0)
    centred = votes - centre
    inverse = np.linalg.pinv(centred.T @ centred, rcond=1e-12, hermitian=True)
    mean = targets.mean(axis=0)
    weights = inverse @ (centred.T @ (targets - mean))
    return {"weights": weights, "intercept": mean - centre @ weights}


def affine(state: State, inputs: np.ndarray) -> np.ndarray:
    return inputs @ state["weights"] + state["intercept"]
