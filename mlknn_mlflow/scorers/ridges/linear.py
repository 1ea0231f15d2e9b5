"""A linear ridge regression, for rows that are sparse or too many for the kernel."""

from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors.groups import parts_of
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Profile
from mlknn_mlflow.scorers.base import State, Training
from mlknn_mlflow.scorers.ridges.base import RESOLUTION, Ridge
from mlknn_mlflow.scorers.ridges.kernel import MOST_EXACT_ROWS
from mlknn_mlflow.scorers.solver import conjugate_gradients
from mlknn_mlflow.threads import run_parallel

_PENALTY = 3.0  # times the rows' total variance, so that units do not matter
_PARTS = 5
_LARGEST_SCORE = 1e6  # a line has no bound, and the post-processors square its scores in float32


class LinearRidge(Ridge):
    def fit(self, training: Training, *inputs: Any) -> State:
        """Fit without each fifth of the rows in turn, score that fifth, and average the fits."""
        rows, Y = training.rows, training.Y
        part_of = parts_of(training.groups, len(Y), _PARTS)
        fits = run_parallel(
            lambda part: _solve(rows[part_of != part], Y[part_of != part]), range(part_of.max() + 1)
        )
        scores = np.empty(Y.shape)
        for part, fitted in enumerate(fits):
            scores[part_of == part] = self.score(fitted, rows[part_of == part]).matrix
        mean = {name: np.mean([fitted[name] for fitted in fits], axis=0) for name in fits[0]}
        return mean | {"_out_of_sample": scores}

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        weights = state["weights"]
        scores = rows @ weights
        if not sparse.issparse(rows):
            # Where huge terms cancel, the order of the sum decides, and BLAS's varies by batch.
            is_far = np.abs(rows) @ np.abs(weights).max(axis=1) > _LARGEST_SCORE
            if is_far.any():
                scores[is_far] = sparse.csr_matrix(rows[is_far]) @ weights
        return Scores.of((scores + state["intercept"]).clip(-_LARGEST_SCORE, _LARGEST_SCORE))

    @classmethod
    def why_unsupported(cls, profile: Profile) -> str | None:
        if profile.n_rows <= MOST_EXACT_ROWS and not profile.has_sparse:
            return "On so few dense rows, the kernel does better."
        return super().why_unsupported(profile)


def _solve(rows: Matrix, Y: np.ndarray) -> State:
    """Dense rows are centred in place."""
    centre = np.asarray(rows.mean(axis=0)).ravel()
    if sparse.issparse(rows):  # centred only in effect, to stay sparse
        offset = centre
        squares = np.bincount(rows.indices, rows.data**2, len(centre)) - len(Y) * centre**2
    else:
        rows -= centre
        offset = np.zeros_like(centre)
        squares = np.einsum("ij,ij->j", rows, rows)
    squares = squares.clip(0)
    noise = RESOLUTION * offset @ offset
    penalty = max(_PENALTY * squares.sum() / len(Y), noise) or 1.0
    mean = Y.mean(axis=0)
    weights = conjugate_gradients(
        lambda trial: rows.T @ (rows @ trial - offset @ trial) + penalty * trial,
        rows.T @ (Y - mean),
        (squares + penalty)[:, None],
        tolerance=0.01,
        max_steps=100,
    )
    return {"weights": weights, "intercept": mean - centre @ weights}
