"""The five post-processors of Cheng (2022), which turn the neighbours' votes into scores."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training, require_consistent
from mlknn_mlflow.scorers.search_space import DataProfile
from mlknn_mlflow.scorers.solvers import fit_logistic


@dataclass(frozen=True)
class Postprocessor(Scorer[Scores]):
    """It is fitted on out-of-sample votes. The votes are shares, so times k they are counts."""

    votes: Scorer[Scores]
    k: int

    role = "postprocessor"
    needs_all_labels = True
    """Whether it reads the votes for every label, and not only for a row's candidates."""

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        return (self.votes,)

    def fit(self, training: Training, votes: Scores) -> State:
        k = training.voters(self.k)
        return {"_k": k, **self.learn(votes, training, k)}

    def restore(self, stored: State, training: Training) -> State:
        return {"_k": training.voters(self.k), **stored}

    def score(self, state: State, rows: Matrix, votes: Scores) -> Scores:
        return votes._replace(values=self.apply(state, votes, state["_k"]).ravel())

    def learn(self, votes: Scores, training: Training, k: int) -> State:
        return {}

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        """Give each candidate its score."""
        raise NotImplementedError

    @classmethod
    def why_unsupported(cls, profile: DataProfile) -> str | None:
        return profile.why_labels_are_too_many if cls.needs_all_labels else None


def whole_votes(shares: np.ndarray, k: int) -> np.ndarray:
    if np.isnan(shares).any():  # NaN would pass the clipping and become an invalid index.
        raise ValueError("The votes hold NaN.")
    return np.rint(shares * k).clip(0, k).astype(np.intp)


def least_squares(votes: np.ndarray, targets: np.ndarray) -> State:
    """Return the minimum-norm least-squares solution, because the centred votes may be singular."""
    centre = votes.mean(axis=0)
    centred = votes - centre
    inverse = np.linalg.pinv(centred.T @ centred, rcond=1e-12, hermitian=True)
    mean = targets.mean(axis=0)
    weights = inverse @ (centred.T @ (targets - mean))
    return {"weights": weights, "intercept": mean - centre @ weights}


def affine(state: State, inputs: np.ndarray) -> np.ndarray:
    return inputs @ state["weights"] + state["intercept"]


class Half(Postprocessor):
    """Predict a label if it has more than half of the votes."""

    needs_all_labels = False

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return votes.values


@dataclass(frozen=True)
class Bayes(Postprocessor):
    """Zhang and Zhou's posterior probability of a label, given the number of its votes."""

    smoothing: float = 1.0

    needs_all_labels = False

    def learn(self, votes: Scores, training: Training, k: int) -> State:
        truth, (candidates, shares) = training.sample_labels, votes
        n_rows, n_labels = truth.shape
        cells = whole_votes(shares, k) * n_labels + candidates.labels
        cells = 2 * cells + candidates.among(truth)
        counts = np.bincount(cells, minlength=(k + 1) * n_labels * 2).reshape(k + 1, n_labels, 2)
        relevant = np.bincount(truth.indices, minlength=n_labels)
        totals = np.column_stack([n_rows - relevant, relevant])
        counts[0] += totals - counts.sum(axis=0)  # A label that is not a candidate got no votes.
        prior = (totals + self.smoothing) / (n_rows + 2 * self.smoothing)
        joint = prior * (counts + self.smoothing) / (totals + (k + 1) * self.smoothing)
        return {"posterior": joint[..., 1] / joint.sum(axis=2)}

    def restore(self, stored: State, training: Training) -> State:
        state = super().restore(stored, training)
        require_consistent(
            state["posterior"].shape == (state["_k"] + 1, training.n_labels), "posterior"
        )
        return state

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return state["posterior"][whole_votes(votes.values, k), votes.candidates.labels]


class Logistic(Postprocessor):
    """One logistic regression for each label, on the votes for all labels."""

    def learn(self, votes: Scores, training: Training, k: int) -> State:
        weights, intercept = fit_logistic(votes.matrix, training.sample_labels.toarray())
        return {"weights": weights, "intercept": intercept}

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return expit(affine(state, votes.matrix))


class RowThreshold(Postprocessor):
    """Each row gets a threshold, which is predicted from its votes."""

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
    """Find for each row the middle of the lowest range of thresholds with the fewest mistakes.

    `change` is a buffer for the change in mistakes as the threshold passes each number of votes.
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


class Linear(Postprocessor):
    """A least-squares fit from the votes for all labels to the 0/1 labels."""

    def learn(self, votes: Scores, training: Training, k: int) -> State:
        return least_squares(votes.matrix * k, training.sample_labels.toarray())

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return affine(state, votes.matrix * k)
