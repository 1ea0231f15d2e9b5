"""The five ways from a row's votes to its label scores.

Each is fitted on leave-one-out votes, and scores a label above ½ where it would predict it. Votes
lie between 0 and k; they are whole numbers unless they were weighted or blended.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.estimators.logistic import fit_logistic, sigmoid

Fitted = dict[str, np.ndarray]


class Postprocessor(NamedTuple):
    fit: Callable[[np.ndarray, np.ndarray, int], Fitted]
    """(votes, Y, k) → named arrays, which are stored with the model."""
    score: Callable[[Fitted, np.ndarray, int], np.ndarray]


def _whole(votes: np.ndarray, k: int) -> np.ndarray:
    if np.isnan(votes).any():  # it would pass the clip, and become an index
        raise ValueError("The votes hold NaN.")
    return np.rint(votes).clip(0, k).astype(np.intp)


def _affine(fitted: Fitted, inputs: np.ndarray) -> np.ndarray:
    return inputs @ fitted["weights"] + fitted["intercept"]


def _fit_bayes(votes: np.ndarray, Y: np.ndarray, k: int) -> Fitted:
    n_rows, n_labels = Y.shape
    cells = (_whole(votes, k) * n_labels + np.arange(n_labels)) * 2 + Y
    counts = np.bincount(cells.ravel(), minlength=(k + 1) * n_labels * 2)
    counts = counts.reshape(k + 1, n_labels, 2)
    totals = counts.sum(axis=0)
    joint = (totals + 1) / (n_rows + 2) * (counts + 1) / (totals + k + 1)
    return {"posterior": joint[..., 1] / joint.sum(axis=2)}


def _score_bayes(fitted: Fitted, votes: np.ndarray, k: int) -> np.ndarray:
    return fitted["posterior"][_whole(votes, k), np.arange(votes.shape[1])]


def _fit_logistic(votes: np.ndarray, Y: np.ndarray, k: int) -> Fitted:
    weights, intercept = fit_logistic(votes / k, Y)
    return {"weights": weights, "intercept": intercept}


def _least_squares(votes: np.ndarray, targets: np.ndarray) -> Fitted:
    """The minimum-norm solution on centred votes, which may well be singular."""
    centre = votes.mean(axis=0)
    centred = votes - centre
    inverse = np.linalg.pinv(centred.T @ centred, rcond=1e-12, hermitian=True)
    mean = targets.mean(axis=0)
    weights = inverse @ (centred.T @ (targets - mean))
    return {"weights": weights, "intercept": mean - centre @ weights}


def _best_cuts(votes: np.ndarray, Y: np.ndarray, k: int) -> np.ndarray:
    """For each row, the middle of the lowest run of cuts that misclassify the fewest labels."""
    cuts = np.empty((len(Y), 1))
    _find_cuts(votes, Y, np.empty(k + 1, np.int64), cuts)
    return cuts


@kernel
def _find_cuts(votes: np.ndarray, Y: np.ndarray, change: np.ndarray, cuts: np.ndarray) -> None:
    """`change` is room for the change in mistakes as the cut rises past each number of votes."""
    for row in range(len(Y)):
        change[:] = 0
        for label in range(Y.shape[1]):
            change[votes[row, label]] += 1 if Y[row, label] else -1
        mistakes = fewest = first = last = 0
        for cut in range(1, len(change) + 1):
            mistakes += change[cut - 1]
            if mistakes < fewest:
                fewest, first, last = mistakes, cut, cut
            elif mistakes == fewest and last == cut - 1:
                last = cut
        cuts[row, 0] = (first + last) / 2 - 0.5


POSTPROCESSORS: dict[str, Postprocessor] = {
    "half": Postprocessor(lambda votes, Y, k: {}, lambda fitted, votes, k: votes / k),
    "bayes": Postprocessor(_fit_bayes, _score_bayes),
    "logistic": Postprocessor(
        _fit_logistic, lambda fitted, votes, k: sigmoid(_affine(fitted, votes / k))
    ),
    "threshold": Postprocessor(
        lambda votes, Y, k: _least_squares(votes, _best_cuts(_whole(votes, k), Y, k)),
        lambda fitted, votes, k: (votes - _affine(fitted, votes)) / k + 0.5,
    ),
    "linear": Postprocessor(
        lambda votes, Y, k: _least_squares(votes, Y),
        lambda fitted, votes, k: _affine(fitted, votes),
    ),
}
