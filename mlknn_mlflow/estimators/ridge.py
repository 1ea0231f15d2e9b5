"""Ridge regressions from features to labels, to blend with the neighbours' votes.

Votes see only a few rows, and a ridge sees the trend of all of them. Each fit also scores the
training rows out of sample, so that the later stages learn from scores like those of new rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators.postprocessors import Fitted
from mlknn_mlflow.estimators.solver import conjugate_gradients
from mlknn_mlflow.neighbors.groups import Groups, members_by_size, parts_of
from mlknn_mlflow.neighbors.pairwise import ManhattanTable
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.threads import run_parallel

MAX_KERNEL_ROWS = 10_000
_KERNEL_PENALTY = 0.3
_LINEAR_PENALTY = 3.0  # times the rows' total variance, so that units do not matter
_PARTS = 5
_LARGEST_SCORE = 1e6  # a line has no bound, and the post-processors square its scores in float32
_RESOLUTION = 1e-12  # sparse rows are not centred, so differences below this share are rounding


class Ridge(NamedTuple):
    fit: Callable[[Matrix, np.ndarray, Groups], tuple[Fitted, np.ndarray]]
    """(rows, Y, groups) → named arrays to store, and the rows' out-of-sample scores."""
    scorer: Callable[[Fitted, Matrix], Callable[[Matrix], np.ndarray]]
    """(those arrays, the training rows) → a function that scores new rows."""


def _similarity(distances: np.ndarray, width: np.ndarray) -> np.ndarray:
    distances *= -1 / width
    return np.exp(distances, out=distances)


def _fit_kernel(rows: Matrix, Y: np.ndarray, groups: Groups) -> tuple[Fitted, np.ndarray]:
    if len(Y) > MAX_KERNEL_ROWS:
        raise InputError(
            f"ridge='kernel' takes at most {MAX_KERNEL_ROWS:,} rows, and there are {len(Y):,}. "
            "Use ridge='linear'."
        )
    distances = ManhattanTable(rows).distances(rows)
    noise = _RESOLUTION * abs(rows).sum() if sparse.issparse(rows) else 0.0
    width = np.array(max(distances.mean(), noise) or 1.0)
    kernel = _similarity(distances, width)
    kernel[np.diag_indices(len(Y))] += _KERNEL_PENALTY
    root = lapack.dpotrf(kernel.T, lower=True, overwrite_a=True)[0]
    inverse_root = lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
    mean = Y.mean(axis=0)
    weights = inverse_root.T @ (inverse_root @ (Y - mean))
    left_out = Y - weights / np.einsum("ij,ij->j", inverse_root, inverse_root)[:, None]
    for members in members_by_size(groups):  # the same formula, with a block for each group
        blocks = inverse_root.T[members]
        residuals = np.linalg.solve(blocks @ blocks.transpose(0, 2, 1), weights[members])
        left_out[members] = Y[members] - residuals
    return {"weights": weights, "intercept": mean, "width": width}, left_out


class _KernelScorer:
    def __init__(self, fitted: Fitted, rows: Matrix) -> None:
        self._fitted, self._table = fitted, ManhattanTable(rows)

    def __call__(self, queries: Matrix) -> np.ndarray:
        starts = range(0, max(queries.shape[0], 1), 256)
        return np.vstack(run_parallel(lambda start: self._score(queries[start:][:256]), starts))

    def _score(self, queries: Matrix) -> np.ndarray:
        kernel = _similarity(self._table.distances(queries), self._fitted["width"])
        return kernel @ self._fitted["weights"] + self._fitted["intercept"]


def _fit_linear(rows: Matrix, Y: np.ndarray, groups: Groups) -> tuple[Fitted, np.ndarray]:
    """Fit without each fifth of the rows in turn, score that fifth, and average the five fits."""
    part_of = parts_of(groups, len(Y), _PARTS)
    parts = part_of.max() + 1
    fits = run_parallel(
        lambda part: _solve_linear(rows[part_of != part], Y[part_of != part]), range(parts)
    )
    left_out = np.empty(Y.shape)
    for part, fitted in enumerate(fits):
        left_out[part_of == part] = _LinearScorer(fitted, rows)(rows[part_of == part])
    return {name: np.mean([fitted[name] for fitted in fits], axis=0) for name in fits[0]}, left_out


def _solve_linear(rows: Matrix, Y: np.ndarray) -> Fitted:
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
    noise = _RESOLUTION * offset @ offset
    penalty = max(_LINEAR_PENALTY * squares.sum() / len(Y), noise) or 1.0
    mean = Y.mean(axis=0)
    weights = conjugate_gradients(
        lambda trial: rows.T @ (rows @ trial - offset @ trial) + penalty * trial,
        rows.T @ (Y - mean),
        (squares + penalty)[:, None],
        tolerance=0.01,
        max_steps=100,
    )
    return {"weights": weights, "intercept": mean - centre @ weights}


class _LinearScorer:
    def __init__(self, fitted: Fitted, rows: Matrix) -> None:
        self._fitted = fitted

    def __call__(self, queries: Matrix) -> np.ndarray:
        weights = self._fitted["weights"]
        scores = queries @ weights
        if not sparse.issparse(queries):
            # Where huge terms cancel, the order of the sum decides, and BLAS's varies by batch.
            is_far = np.abs(queries) @ np.abs(weights).max(axis=1) > _LARGEST_SCORE
            if is_far.any():
                scores[is_far] = sparse.csr_matrix(queries[is_far]) @ weights
        return (scores + self._fitted["intercept"]).clip(-_LARGEST_SCORE, _LARGEST_SCORE)


RIDGES: dict[str, Ridge] = {
    "kernel": Ridge(_fit_kernel, _KernelScorer),
    "linear": Ridge(_fit_linear, _LinearScorer),
}
