"""Solvers that fit one linear model per label, for all labels at once.

The labels share their inputs, so the same matrix products advance all of them, and no Hessian is
ever built. That keeps a thousand labels practical.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

_TINY = 1e-300

_TOLERANCE = 1e-5
_MAX_NEWTON_STEPS = 60
_MAX_CONJUGATE_STEPS = 40
_MAX_HALVINGS = 30


def conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray],
    targets: np.ndarray,
    diagonal: np.ndarray,
    tolerance: float,
    max_steps: int,
) -> np.ndarray:
    """Solve `times(x) = targets` by column, until each residual has shrunk by `tolerance`.

    `times` is symmetric and positive definite; its `diagonal` is the preconditioner.
    """
    solution = np.zeros_like(targets)
    residual = targets.copy()
    direction = residual / diagonal
    size = _dot(residual, direction)
    goal = size * tolerance**2
    for _ in range(max_steps):
        going = size > goal
        if not going.any():
            break
        image = times(direction)
        length = going * size / (_dot(direction, image) + _TINY)
        solution += length * direction
        residual -= length * image
        scaled = residual / diagonal
        size, previous = _dot(residual, scaled), size
        direction *= going * size / (previous + _TINY)
        direction += scaled
    return solution


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def fit_logistic(inputs: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a logistic regression for each label, as scikit-learn would with C = 1.

    Return the weights, of shape (n_inputs, n_labels), and the intercepts.
    """
    centre = inputs.mean(axis=0)
    centred = inputs - centre
    # Rotation does not change the penalty, and on principal axes the Hessians are nearly diagonal.
    axes = np.linalg.eigh(centred.T @ centred)[1]
    design = np.column_stack([centred @ axes, np.ones(len(inputs))])

    share = Y.mean(axis=0)
    clipped = share.clip(1e-15, 1 - 1e-15)  # The exact intercept of a constant label is infinite.
    solution = np.zeros((design.shape[1], Y.shape[1]))
    solution[-1] = np.log(clipped / (1 - clipped))
    _descend(design, Y, solution, np.flatnonzero((share > 0) & (share < 1)))

    weights = axes @ solution[:-1]
    return weights, solution[-1] - centre @ weights


def _descend(design: np.ndarray, Y: np.ndarray, solution: np.ndarray, active: np.ndarray) -> None:
    penalty = np.append(np.ones(design.shape[1] - 1), 0.0)[:, None]
    # float32 only chooses the direction. The gradient, which decides when to stop, is float64.
    coarse = design.astype(np.float32)
    squares = coarse * coarse
    targets = Y[:, active].astype(np.float64)
    fitted = expit(design @ solution[:, active])
    gradient = design.T @ (fitted - targets)
    for _ in range(_MAX_NEWTON_STEPS):
        if not len(active):
            return
        curvature = (fitted * (1 - fitted) + 1e-12).astype(np.float32)
        step = _newton_step(coarse, curvature, penalty, squares.T @ curvature + penalty, gradient)
        slope = (gradient * step).sum(axis=0)
        for _ in range(_MAX_HALVINGS):
            moved = solution[:, active] + step
            fitted = expit(design @ moved)
            gradient = design.T @ (fitted - targets) + penalty * moved
            # The loss is convex, so a steep rise at the end of a step means that the step was too
            # long.
            overshot = (gradient * step).sum(axis=0) > -0.5 * slope + 1e-12
            if not overshot.any():
                break
            step[:, overshot] /= 2
            slope[overshot] /= 2
        solution[:, active] = moved
        going = np.abs(gradient).max(axis=0) > _TOLERANCE
        if not going.all():
            active, targets = active[going], targets[:, going]
            fitted, gradient = fitted[:, going], gradient[:, going]


def _newton_step(
    design: np.ndarray,
    curvature: np.ndarray,
    penalty: np.ndarray,
    diagonal: np.ndarray,
    gradient: np.ndarray,
) -> np.ndarray:
    def hessian_times(direction: np.ndarray) -> np.ndarray:
        along = design @ direction.astype(np.float32)
        along *= curvature
        return design.T @ along + penalty * direction

    return conjugate_gradients(hessian_times, -gradient, diagonal, 0.05, _MAX_CONJUGATE_STEPS)
