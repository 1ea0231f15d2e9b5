"""Seeded, label-stratified folds and hold-outs that keep groups together."""

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import InputError

Split = tuple[np.ndarray, np.ndarray]


def stratified_folds(
    Y: np.ndarray, n_folds: int, seed: int, groups: np.ndarray | None = None
) -> list[Split]:
    """Sorted training and validation indices for each fold; no fold is empty."""
    if n_folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {n_folds}.")
    room = len(Y) // n_folds + (np.arange(n_folds) < len(Y) % n_folds)
    parts = _stratify(Y, room, seed, groups, f"{n_folds} folds")
    return [_split_off(parts, fold) for fold in range(n_folds)]


def hold_out(Y: np.ndarray, test_size: float, seed: int, groups: np.ndarray | None) -> Split:
    """Sorted training and test indices."""
    if not 0 < test_size < 1:
        raise InputError(f"--test-size is a share between 0 and 1, such as 0.2, not {test_size}.")
    n_test = min(max(1, round(test_size * len(Y))), len(Y) - 1)
    room = np.array([len(Y) - n_test, n_test])
    return _split_off(_stratify(Y, room, seed, groups, "a training and a test part"), 1)


def _split_off(parts: np.ndarray, part: int) -> Split:
    return np.flatnonzero(parts != part), np.flatnonzero(parts == part)


def _stratify(
    Y: np.ndarray, room: np.ndarray, seed: int, groups: np.ndarray | None, purpose: str
) -> np.ndarray:
    from mlknn_mlflow.data.stratification import assign_parts  # Numba is slow to import

    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    if groups is None:
        codes, unit = np.arange(len(Y)), "rows"
    else:
        codes, unit = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0], "groups"
    count = codes.max(initial=-1) + 1
    if count < len(room):
        raise InputError(
            f"Too few {unit} for {purpose}: there are {count}.\n"
            f"Add {unit}, so that there are at least {len(room)}."
        )
    return assign_parts(np.asarray(Y), codes, room, seed)
