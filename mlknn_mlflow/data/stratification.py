"""Iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011), over groups of rows."""

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel, step


def assign_parts(
    Y: sparse.csr_array, groups: np.ndarray, room: np.ndarray, seed: int
) -> np.ndarray:
    """Each row's part, given the groups as codes from 0 and the rows that each part should get."""
    sizes = np.bincount(groups)
    order = np.random.default_rng(seed).permutation(len(sizes))
    if len(sizes) < len(groups):  # large groups go first, so that small ones even out the parts
        order = order[np.argsort(-sizes[order], kind="stable")]
    rows, labels = np.repeat(np.arange(len(groups)), np.diff(Y.indptr)), Y.indices
    labels = _ranks_by_content(rows, labels, Y.shape)[labels]
    # 32-bit indices halve the memory traffic, which is most of the time here.
    turn_of = np.empty(len(order), np.int32)
    turn_of[order] = np.arange(len(order), dtype=np.int32)
    cells = turn_of[groups][rows], labels.astype(np.int32)
    counts = sparse.csr_array((np.ones(len(rows), np.int32), cells), shape=(len(sizes), Y.shape[1]))
    by_label = counts.tocsc()
    # The last list holds all groups, so that those without a label are dealt too.
    members = np.append(by_label.indices, np.arange(len(sizes), dtype=np.int32))
    parts = np.full(len(sizes), -1)
    _deal(
        (counts.indptr, counts.indices, counts.data),
        (np.append(by_label.indptr, len(members)), members, np.diff(by_label.indptr)),
        (room.astype(np.int64), np.zeros(len(room), np.int64)),
        sizes[order],
        np.outer(room / room.sum(), counts.sum(axis=0)),
        parts,
    )
    return parts[turn_of][groups]


def _ranks_by_content(rows: np.ndarray, labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An order of the labels for ties, so that the order of a file's columns changes no split."""
    weights = np.random.default_rng(0).random(shape[0])
    return np.bincount(labels, weights[rows], minlength=shape[1]).argsort().argsort()


@kernel
def _deal(
    by_group: tuple,
    by_label: tuple,
    by_part: tuple,
    sizes: np.ndarray,
    wanted: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Deal out the groups of the label with the fewest left, then the next, then the rest."""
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
