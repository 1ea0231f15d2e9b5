"""A ridge regression on the kernel exp(−Manhattan distance / its mean)."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors.groups import members_by_size
from mlknn_mlflow.neighbors.pairwise import ManhattanTable
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Profile
from mlknn_mlflow.scorers.base import State, Training
from mlknn_mlflow.scorers.ridges.base import RESOLUTION, Ridge
from mlknn_mlflow.threads import run_parallel

MOST_ROWS = 10_000
MOST_SEARCHED_ROWS = 6_000  # a fit takes cubic time, and a search makes dozens
_PENALTY = 0.3
_MOST_FLOAT64_ROWS = 1_600  # float32 halves the time, and the penalty keeps its error near 1e-4
_BLOCK_ROWS = 256


class KernelRidge(Ridge):
    keeps_rows = True

    def fit(self, training: Training, *inputs: Any) -> State:
        rows, Y = training.rows, training.Y
        if len(Y) > MOST_ROWS:
            raise InputError(
                f"ridge='kernel' takes at most {MOST_ROWS:,} rows, and there are {len(Y):,}. "
                "Use ridge='linear'."
            )
        table = ManhattanTable(rows)
        distances = table.distances(rows)
        noise = RESOLUTION * abs(rows).sum() if sparse.issparse(rows) else 0.0
        width = np.array(max(distances.mean(), noise) or 1.0)
        kernel = _similarity(distances, width)
        del distances
        kernel = kernel if len(Y) <= _MOST_FLOAT64_ROWS else kernel.astype(np.float32)
        kernel[np.diag_indices(len(Y))] += _PENALTY
        factorise, invert = lapack.get_lapack_funcs(("potrf", "trtri"), [kernel])
        root = factorise(kernel.T, lower=True, overwrite_a=True)[0]
        inverse_root = invert(root, lower=True, overwrite_c=True)[0]
        mean = Y.mean(axis=0)
        weights = (inverse_root.T @ (inverse_root @ (Y - mean).astype(kernel.dtype))).astype(float)
        # What a fit without a row, or without its group, would miss there has a closed form.
        misses = weights / np.einsum("ij,ij->j", inverse_root, inverse_root)[:, None]
        for members in members_by_size(training.groups):
            blocks = inverse_root.T[members]
            misses[members] = np.linalg.solve(blocks @ blocks.transpose(0, 2, 1), weights[members])
        learned = {"weights": weights, "intercept": mean, "width": width}
        return learned | {"_table": table, "_out_of_sample": Y - misses}

    def restore(self, stored: State, training: Training) -> State:
        return stored | {"_table": ManhattanTable(training.rows)}

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        def score_block(start: int) -> np.ndarray:
            distances = state["_table"].distances(rows[start : start + _BLOCK_ROWS])
            return _similarity(distances, state["width"]) @ state["weights"] + state["intercept"]

        starts = range(0, max(rows.shape[0], 1), _BLOCK_ROWS)
        return Scores.of(np.vstack(run_parallel(score_block, starts)))

    @classmethod
    def why_unsupported(cls, profile: Profile) -> str | None:
        if profile.n_rows > MOST_SEARCHED_ROWS:
            return f"It is searched on at most {MOST_SEARCHED_ROWS:,} rows."
        return super().why_unsupported(profile)


def _similarity(distances: np.ndarray, width: np.ndarray) -> np.ndarray:
    distances *= -1 / width
    return np.exp(distances, out=distances)
