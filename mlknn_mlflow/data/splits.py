"""Folds that keep groups together: stratified by label, or forward in time."""

from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.data.stratification import assign_parts
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.tags import as_labels

Split = tuple[np.ndarray, np.ndarray]
_BLOCKS = 10


def stratified_folds(
    Y: Any, n_folds: int, seed: int, groups: np.ndarray | None = None
) -> list[Split]:
    """Split rows into folds that each have their share of every label. No fold is empty.

    Parameters
    ----------
    Y : 0/1 array or sparse matrix of shape (n_rows, n_labels)
    n_folds, seed : int
    groups : array of shape (n_rows,), optional
        Rows of one group stay in one fold.

    Returns
    -------
    list of pairs of ndarrays
        Each fold's sorted training and validation indices.
    """
    if n_folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {n_folds}.")
    n_rows = np.shape(Y)[0]
    room = n_rows // n_folds + (np.arange(n_folds) < n_rows % n_folds)
    parts = _stratify(Y, room, seed, groups, f"{n_folds} folds")
    return [_split_off(parts, fold) for fold in range(n_folds)]


def forward_folds(times: np.ndarray, n_folds: int, groups: np.ndarray | None = None) -> list[Split]:
    """Each fold validates a stretch of the later half of the rows, and trains on all before it."""
    times = group_times(times, groups)
    starts = np.unique(np.quantile(times, np.linspace(0.5, 1, n_folds + 1)[:-1], method="higher"))
    starts = starts[starts > times.min()]
    if not len(starts):
        starts = np.unique(times)[1:2]
    if not len(starts):
        raise InputError("All training rows have the same time, so none can be validated forward.")
    stretches = np.searchsorted(starts, times, side="right")
    return [
        (np.flatnonzero(stretches < stretch), np.flatnonzero(stretches == stretch))
        for stretch in range(1, len(starts) + 1)
    ]


def time_blocks(times: np.ndarray, groups: np.ndarray | None) -> np.ndarray | None:
    """Groups for a fit: rows that are close in time are more alike than later rows will be."""
    times = group_times(times, groups)
    blocks = np.searchsorted(np.quantile(times, np.linspace(0, 1, _BLOCKS + 1)[1:-1]), times)
    return blocks if blocks.min() < blocks.max() else groups


def group_times(times: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A group counts as of its first row."""
    return times if groups is None else pd.Series(times).groupby(groups).transform("min").to_numpy()


def stratified_hold_out(Y: Any, test_size: float, seed: int, groups: np.ndarray | None) -> Split:
    """Sorted training and test indices, as in searches of format 1."""
    n_rows = Y.shape[0]
    n_test = min(max(1, round(test_size * n_rows)), n_rows - 1)
    room = np.array([n_rows - n_test, n_test])
    return _split_off(_stratify(Y, room, seed, groups, "a training and a test part"), 1)


def _split_off(parts: np.ndarray, part: int) -> Split:
    return np.flatnonzero(parts != part), np.flatnonzero(parts == part)


def _stratify(
    Y: Any, room: np.ndarray, seed: int, groups: np.ndarray | None, purpose: str
) -> np.ndarray:
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    if groups is None:
        codes, unit = np.arange(room.sum()), "rows"
    else:
        codes, unit = pd.factorize(np.asarray(groups), use_na_sentinel=False)[0], "groups"
    count = codes.max(initial=-1) + 1
    if count < len(room):
        raise InputError(
            f"Too few {unit} for {purpose}: there are {count}.\n"
            f"Add {unit}, so that there are at least {len(room)}."
        )
    return assign_parts(as_labels(Y), codes, room, seed)
