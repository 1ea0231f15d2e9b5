"""Conjugate gradients for one linear system per label, advanced together."""

from collections.abc import Callable

import numpy as np

_TINY = 1e-300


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
