"""Ridge regressions from features to labels. They see the trend of all rows, which votes miss."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors.groups import members_by_size, parts_of
from mlknn_mlflow.neighbors.pairwise import ManhattanTable
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training
from mlknn_mlflow.scorers.search_space import DataProfile
from mlknn_mlflow.scorers.solvers import conjugate_gradients
from mlknn_mlflow.threads import run_parallel

# Sparse rows are not centred, so differences below this share are rounding errors.
RESOLUTION = 1e-12

MOST_EXACT_ROWS = 6_000  # An exact fit takes cubic time.
_MOST_SEARCHED_ROWS = 200_000
_LANDMARKS, _PARTS = 1_500, 5
_KERNEL_PENALTY = 0.3
# Above this, float32 is used. It halves the time, and the penalty keeps its error near 1e-4.
_MOST_FLOAT64_ROWS = 1_600
_BLOCK_ROWS, _FITTED_BLOCK_ROWS = 256, 4_096

# This is multiplied by the rows' total variance, so that units do not matter.
_LINEAR_PENALTY = 3.0
_LARGEST_SCORE = 1e6  # Linear scores are unbounded, and the post-processors square them in float32.


class Ridge(Scorer[Scores]):
    """Kernel ridge regression. Its fit also gives the out-of-sample scores at little extra cost."""

    role = "ridge"
    is_cached = True

    def out_of_sample(self, state: State, training: Training) -> Scores:
        # The out-of-sample scores are not stored with a model.
        state = state if "_out_of_sample" in state else self.fit(training)
        return Scores.of(training.sampled(state["_out_of_sample"]))


class KernelRidge(Ridge):
    """A ridge regression on the kernel exp(−Manhattan distance / mean distance).

    A row is compared with all training rows or, if these are many, with a sample of landmarks.
    """

    def fit(self, training: Training) -> State:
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

    def score(self, state: State, rows: Matrix) -> Scores:
        return Scores.of(_weighted_sums(state, rows, state["weights"]) + state["intercept"])

    @classmethod
    def why_unsupported(cls, profile: DataProfile) -> str | None:
        # Landmarks do not work for text, because they would share few words with a row.
        most = MOST_EXACT_ROWS if profile.has_words else _MOST_SEARCHED_ROWS
        if profile.n_rows > most:
            return f"It is searched on at most {most:,} such rows."
        return profile.why_labels_are_too_many


def _centres(stored: State, training: Training) -> Matrix:
    return training.rows[stored["landmarks"]] if "landmarks" in stored else training.rows


def _fit_exactly(kernel: np.ndarray, training: Training, targets: np.ndarray) -> tuple[Any, Any]:
    """Return the weights, and each row's residual in a fit without that row or its group."""
    kernel = kernel if len(kernel) <= _MOST_FLOAT64_ROWS else kernel.astype(np.float32)
    kernel[np.diag_indices(len(kernel))] += _KERNEL_PENALTY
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
    """Fit with Nyström's method. Each fifth of the rows is scored by a fit that leaves it out."""
    part_of = parts_of(training.groups, len(targets), _PARTS)
    parts = [np.flatnonzero(part_of == part) for part in range(part_of.max() + 1)]

    def sums_of(part: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(kernel), len(kernel) + targets.shape[1]))
        for block in np.array_split(part, -(-len(part) // _FITTED_BLOCK_ROWS)):
            similar = _similarity(state["_table"].distances(training.rows[block]), state["width"])
            sums += np.hstack([similar.T @ similar, similar.T @ targets[block]])
        return sums

    def solved(sums: np.ndarray) -> np.ndarray:
        penalty = _KERNEL_PENALTY * kernel + 1e-3 * np.eye(
            len(kernel)
        )  # Two landmarks may be equal, which would make the matrix singular.
        return solve(sums[:, : len(kernel)] + penalty, sums[:, len(kernel) :], assume_a="pos")

    by_part = run_parallel(sums_of, parts)
    whole, misses = np.sum(by_part, axis=0), targets.copy()
    for part, part_sums in zip(parts, by_part, strict=True):
        misses[part] -= _weighted_sums(state, training.rows[part], solved(whole - part_sums))
    return solved(whole), misses


def _weighted_sums(state: State, rows: Matrix, weights: np.ndarray) -> np.ndarray:
    def of_block(start: int) -> np.ndarray:
        distances = state["_table"].distances(rows[start : start + _BLOCK_ROWS])
        return _similarity(distances, state["width"]) @ weights

    return np.vstack(run_parallel(of_block, range(0, max(rows.shape[0], 1), _BLOCK_ROWS)))


def _similarity(distances: np.ndarray, width: np.ndarray) -> np.ndarray:
    distances *= -1 / width
    return np.exp(distances, out=distances)


class LinearRidge(Ridge):
    """Linear ridge regression, for rows that are sparse or too many for the kernel."""

    def fit(self, training: Training) -> State:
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

    def score(self, state: State, rows: Matrix) -> Scores:
        weights = state["weights"]
        scores = rows @ weights
        if not sparse.issparse(rows):
            # Where huge terms cancel, the order of the sum matters, and BLAS varies it between
            # batches.
            is_far = np.abs(rows) @ np.abs(weights).max(axis=1) > _LARGEST_SCORE
            if is_far.any():
                scores[is_far] = sparse.csr_matrix(rows[is_far]) @ weights
        return Scores.of((scores + state["intercept"]).clip(-_LARGEST_SCORE, _LARGEST_SCORE))

    @classmethod
    def why_unsupported(cls, profile: DataProfile) -> str | None:
        if profile.n_rows <= MOST_EXACT_ROWS and not profile.has_sparse:
            return "On so few dense rows, the kernel does better."
        return profile.why_labels_are_too_many


def _solve(rows: Matrix, Y: np.ndarray) -> State:
    """Solve the ridge regression. Dense rows are centred in place."""
    centre = np.asarray(rows.mean(axis=0)).ravel()
    if sparse.issparse(rows):  # Sparse rows are centred only implicitly, so that they stay sparse.
        offset = centre
        squares = np.bincount(rows.indices, rows.data**2, len(centre)) - len(Y) * centre**2
    else:
        rows -= centre
        offset = np.zeros_like(centre)
        squares = np.einsum("ij,ij->j", rows, rows)
    squares = squares.clip(0)
    noise = RESOLUTION * offset @ offset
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
