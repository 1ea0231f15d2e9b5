"""A ridge regression on the kernel exp(−Manhattan distance / its mean)."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors.groups import members_by_size, parts_of
from mlknn_mlflow.neighbors.pairwise import ManhattanTable
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Profile
from mlknn_mlflow.scorers.base import State, Training
from mlknn_mlflow.scorers.ridges.base import RESOLUTION, Ridge
from mlknn_mlflow.threads import run_parallel

MOST_EXACT_ROWS = 6_000  # an exact fit takes cubic time
_MOST_SEARCHED_ROWS = 200_000
_LANDMARKS, _PARTS = 1_500, 5
_PENALTY = 0.3
_MOST_FLOAT64_ROWS = 1_600  # float32 halves the time, and the penalty keeps its error near 1e-4
_BLOCK_ROWS, _FITTED_BLOCK_ROWS = 256, 4_096


class KernelRidge(Ridge):
    """Its features are the similarities to all training rows; or, of many, to some landmarks."""

    keeps_rows = True

    def fit(self, training: Training, *inputs: Any) -> State:
        rows, Y = training.rows, training.Y
        stored: State = {"intercept": Y.mean(axis=0)}
        if len(Y) > MOST_EXACT_ROWS:
            stored["landmarks"] = np.random.default_rng(0).permutation(len(Y))[:_LANDMARKS]
        state, centres = self.restore(stored, training), _centres(stored, training)
        distances = state["_table"].distances(centres)
        noise = RESOLUTION * abs(rows).sum() if sparse.issparse(rows) else 0.0
        state["width"] = np.array(max(distances.mean(), noise) or 1.0)
        kernel, targets = _similarity(distances, state["width"]), Y - state["intercept"]
        if "landmarks" in state:
            weights, misses = _fit_on_landmarks(state, kernel, training, targets)
        else:
            weights, misses = _fit_exactly(kernel, training, targets)
        return state | {"weights": weights, "_out_of_sample": Y - misses}

    def restore(self, stored: State, training: Training) -> State:
        return stored | {"_table": ManhattanTable(_centres(stored, training))}

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        return Scores.of(_weighted_sums(state, rows, state["weights"]) + state["intercept"])

    @classmethod
    def why_unsupported(cls, profile: Profile) -> str | None:
        # Landmarks would share few words with a row.
        most = MOST_EXACT_ROWS if profile.has_words else _MOST_SEARCHED_ROWS
        if profile.n_rows > most:
            return f"It is searched on at most {most:,} such rows."
        return super().why_unsupported(profile)


def _centres(stored: State, training: Training) -> Matrix:
    return training.rows[stored["landmarks"]] if "landmarks" in stored else training.rows


def _fit_exactly(kernel: np.ndarray, training: Training, targets: np.ndarray) -> tuple[Any, Any]:
    """Give the weights, and what a fit without a row, or without its group, would miss there."""
    kernel = kernel if len(kernel) <= _MOST_FLOAT64_ROWS else kernel.astype(np.float32)
    kernel[np.diag_indices(len(kernel))] += _PENALTY
    factorise, invert = lapack.get_lapack_funcs(("potrf", "trtri"), [kernel])
    root = factorise(kernel.T, lower=True, overwrite_a=True)[0]
    inverse_root = invert(root, lower=True, overwrite_c=True)[0]
    weights = (inverse_root.T @ (inverse_root @ targets.astype(kernel.dtype))).astype(float)
    misses = weights / np.einsum("ij,ij->j", inverse_root, inverse_root)[:, None]
    for members in members_by_size(training.groups):
        blocks = inverse_root.T[members]
        misses[members] = np.linalg.solve(blocks @ blocks.transpose(0, 2, 1), weights[members])
    return weights, misses


def _fit_on_landmarks(
    state: State, kernel: np.ndarray, training: Training, targets: np.ndarray
) -> tuple[Any, Any]:
    """Nyström's method. Each fifth of the rows is scored by a fit without its part of the sums."""
    part_of = parts_of(training.groups, len(targets), _PARTS)
    parts = [np.flatnonzero(part_of == part) for part in range(part_of.max() + 1)]

    def sums_of(part: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(kernel), len(kernel) + targets.shape[1]))
        for block in np.array_split(part, -(-len(part) // _FITTED_BLOCK_ROWS)):
            similar = _similarity(state["_table"].distances(training.rows[block]), state["width"])
            sums += np.hstack([similar.T @ similar, similar.T @ targets[block]])
        return sums

    def solved(sums: np.ndarray) -> np.ndarray:
        penalty = _PENALTY * kernel + 1e-3 * np.eye(len(kernel))  # two landmarks may be equal
        return solve(sums[:, : len(kernel)] + penalty, sums[:, len(kernel) :], assume_a="pos")

    by_part = run_parallel(sums_of, parts)
    whole, misses = np.sum(by_part, axis=0), targets.copy()
    for part, own in zip(parts, by_part, strict=True):
        misses[part] -= _weighted_sums(state, training.rows[part], solved(whole - own))
    return solved(whole), misses


def _weighted_sums(state: State, rows: Matrix, weights: np.ndarray) -> np.ndarray:
    def of_block(start: int) -> np.ndarray:
        distances = state["_table"].distances(rows[start : start + _BLOCK_ROWS])
        return _similarity(distances, state["width"]) @ weights

    return np.vstack(run_parallel(of_block, range(0, max(rows.shape[0], 1), _BLOCK_ROWS)))


def _similarity(distances: np.ndarray, width: np.ndarray) -> np.ndarray:
    distances *= -1 / width
    return np.exp(distances, out=distances)
