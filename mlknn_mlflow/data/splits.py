"""Folds that keep groups together: stratified by label, or forward in time."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.labels import as_label_matrix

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
    """Make folds that each validate a period of the later half and train on all rows before it."""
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
    """Group rows by period, because rows that are close in time are more alike than later rows."""
    times = group_times(times, groups)
    blocks = np.searchsorted(np.quantile(times, np.linspace(0, 1, _BLOCKS + 1)[1:-1]), times)
    return blocks if blocks.min() < blocks.max() else groups


def group_times(times: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Give all rows of a group the time of its first row."""
    return times if groups is None else pd.Series(times).groupby(groups).transform("min").to_numpy()


def stratified_hold_out(Y: Any, test_size: float, seed: int, groups: np.ndarray | None) -> Split:
    """Return sorted training and test indices, split in the way that searches of format 1 used."""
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
    return assign_parts(as_label_matrix(Y), codes, room, seed)


def assign_parts(
    Y: sparse.csr_array, groups: np.ndarray, room: np.ndarray, seed: int
) -> np.ndarray:
    """Assign each row to a part by iterative stratification (Sechidis et al., 2011).

    `groups` holds codes from 0, and `room` holds the number of rows that each part should get.
    """
    sizes = np.bincount(groups)
    order = np.random.default_rng(seed).permutation(len(sizes))
    # Large groups go first, so that the small ones can even out the parts.
    if len(sizes) < len(groups):
        order = order[np.argsort(-sizes[order], kind="stable")]
    rows, labels = np.repeat(np.arange(len(groups)), np.diff(Y.indptr)), Y.indices
    labels = _ranks_by_content(rows, labels, Y.shape)[labels]
    # 32-bit indices halve the memory traffic, which is most of the time here.
    turn_of = np.empty(len(order), np.int32)
    turn_of[order] = np.arange(len(order), dtype=np.int32)
    cells = turn_of[groups][rows], labels.astype(np.int32)
    counts = sparse.csr_array((np.ones(len(rows), np.int32), cells), shape=(len(sizes), Y.shape[1]))
    by_label = counts.tocsc()
    # The last list holds all groups, so that groups without a label are assigned too.
    members = np.append(by_label.indices, np.arange(len(sizes), dtype=np.int32))
    parts = np.full(len(sizes), -1)
    _assign_groups(
        (counts.indptr, counts.indices, counts.data),
        (np.append(by_label.indptr, len(members)), members, np.diff(by_label.indptr)),
        (room.astype(np.int64), np.zeros(len(room), np.int64)),
        sizes[order],
        np.outer(room / room.sum(), counts.sum(axis=0)),
        parts,
    )
    return parts[turn_of][groups]


def _ranks_by_content(rows: np.ndarray, labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Order the labels by content to break ties, so that column order never changes a split."""
    weights = np.random.default_rng(0).random(shape[0])
    return np.bincount(labels, weights[rows], minlength=shape[1]).argsort().argsort()


@kernel
def _assign_groups(
    by_group: tuple,
    by_label: tuple,
    by_part: tuple,
    sizes: np.ndarray,
    wanted: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Assign the groups to parts, always for the label that has the fewest groups left."""
    starts, labels, counts = by_group
    label_starts, members, left = by_label
    room, taken = by_part
    n_labels = wanted.shape[1]
    undealt = len(sizes)
    while undealt:
        rarest = -1
        for label in range(n_labels):
            if left[label] and (rarest < 0 or left[label] < left[rarest]):
                rarest = label
        queue = rarest if rarest >= 0 else n_labels
        for group in members[label_starts[queue] : label_starts[queue + 1]]:
            if parts[group] >= 0:
                continue
            part = _neediest_part(wanted, rarest, room, taken, undealt)
            parts[group] = part
            taken[part] += sizes[group]
            undealt -= 1
            for entry in range(starts[group], starts[group + 1]):
                wanted[part, labels[entry]] -= counts[entry]
                left[labels[entry]] -= 1


@step
def _neediest_part(
    wanted: np.ndarray, label: int, room: np.ndarray, taken: np.ndarray, undealt: int
) -> int:
    empty = 0
    for rows in taken:
        empty += rows == 0
    best, best_need = -1, (-np.inf, 0)
    for part in range(len(room)):
        free = room[part] - taken[part]
        if free <= 0 or (undealt <= empty and taken[part]):
            continue
        need = (wanted[part, label] if label >= 0 else 0.0, free)
        if need > best_need:
            best, best_need = part, need
    return best
