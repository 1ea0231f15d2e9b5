"""Group the rows that belong together, and hold out test rows."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data import duplicates
from mlknn_mlflow.data.dataset import Dataset, keep_rows
from mlknn_mlflow.data.splits import group_times
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.identity import Identity, all_differ, key_hashes, mixed
from mlknn_mlflow.schema.rows import Rows, take_rows
from mlknn_mlflow.wording import counted

_FEWEST_GROUPS = 10
_LARGEST_JOINED_SHARE = 0.1


def with_identity(data: Dataset) -> Dataset:
    """Hash the rows, and put duplicates in one group, together with the user's groups."""
    rows = convert_rows(data.X, data.schema)
    identity = Identity.of(rows, data.schema)
    key_column = data.schema.key_column
    identity = identity._replace(
        keys=key_hashes(data.others[key_column]) if key_column else None,
        groups=None if data.groups is None else key_hashes(pd.Series(data.groups)),
    )
    data = replace(data, identity=identity)
    if identity.groups is None:
        return _with_copies_grouped(data, rows, identity)
    return _with_groups_joined(data, identity, identity.groups)


def _with_groups_joined(data: Dataset, identity: Identity, user_groups: np.ndarray) -> Dataset:
    """Merge the user's groups that share a duplicate, unless this joins much of the table."""
    repeated = duplicates.equal_links(identity.content, ~np.asarray(identity.repeats))
    if not len(repeated[0]):
        return data
    groups = duplicates.components(
        data.n_rows, repeated, duplicates.equal_links(user_groups, user_groups != 0)
    )
    sizes, joined = np.bincount(groups), len(pd.unique(user_groups)) - groups.max() - 1
    if not joined:
        return data
    if sizes.max() > _LARGEST_JOINED_SHARE * data.n_rows:
        note = (
            "Many rows have a duplicate in another group, so the scores are too high. Remove them."
        )
        return replace(data, notes=(*data.notes, note))
    note = f"Merged {counted(joined, 'group')} with another group, because they have equal rows."
    return replace(data, groups=groups, notes=(*data.notes, note))


def _with_copies_grouped(data: Dataset, rows: Rows, identity: Identity) -> Dataset:
    n_rows, repeats = data.n_rows, np.asarray(identity.repeats)
    links = [
        duplicates.equal_links(identity.content, ~repeats),
        *duplicates.picture_links(rows, data.schema),
    ]
    if identity.keys is not None:
        links.append(duplicates.equal_links(identity.keys, identity.keys != 0))
    distinct = np.flatnonzero(~_duplicated(identity.content, keep="first"))
    # Rows that consist of a few categories repeat by nature, and are not near each other.
    if repeats.mean() > 0.1:
        distinct = distinct[:0]
    near = duplicates.near_links(rows, data.labels, data.schema, distinct)
    groups = duplicates.components(n_rows, *links, near)
    count = groups.max() + 1
    if not _FEWEST_GROUPS <= count < n_rows:
        return data
    what = "copies or near-copies" if len(near[0]) else "copy" if count + 1 == n_rows else "copies"
    note = (
        f"Found {n_rows - count:,} {what} of other rows. "
        "Duplicate rows stay on the same side of every split."
    )
    return replace(data, groups=groups, notes=(*data.notes, note))


def with_hold_out(data: Dataset, test_size: float, seed: int) -> Dataset:
    """Hold out the latest rows if there are times, and otherwise choose rows by their hashes."""
    if not 0 < test_size < 1:
        raise InputError(f"--test-size is a share from 0 to 1, such as 0.2, not {test_size}.")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    groups = np.arange(data.n_rows) if data.groups is None else pd.factorize(data.groups)[0]
    if data.times is not None:
        is_test = _nearest_share(-group_times(data.times, groups), test_size, "different times")
        how = "the latest ones"
    else:
        draws = _row_draws(data, groups, seed)
        is_test = draws < test_size
        # With few rows or few groups, the share can be far from what was asked for.
        if not 0.5 < is_test.mean() / test_size < 1.5 or is_test.all():
            is_test = _nearest_share(draws, test_size, "rows" if data.groups is None else "groups")
        is_test = _with_rare_labels_in_training(is_test, data.labels, groups, draws)
        how = f"by their {_identified_by(data)}, with seed {seed}"
    note = f"Test: {is_test.sum():,} of {len(is_test):,} rows held out, {how}."
    return split_off(replace(data, notes=(*data.notes, note)), is_test)


def _identified_by(data: Dataset) -> str:
    column = data.schema.group_column or data.schema.key_column
    return repr(column) if column else "content"


def _row_draws(data: Dataset, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return a random number from 0 to 1 for each row.

    It depends only on the row, so a test row stays a test row when the table grows.
    """
    assert data.identity is not None
    content, _, keys, user_groups, repeats = data.identity
    if user_groups is not None:
        return (
            mixed(pd.Series(user_groups).groupby(groups).transform("min").to_numpy(), seed)
            / 2.0**64
        )
    # Equal rows with equal labels are interchangeable, so a counter tells them apart.
    recurs = _duplicated(content, keep=False) if data.groups is None else np.asarray(repeats)
    alike = np.flatnonzero(recurs)
    names = key_hashes(pd.Series(data.label_names))
    marks = mixed(content[alike], data.labels[alike].astype(np.uint64) @ names)
    hashes = content.copy()
    hashes[alike] = mixed(marks, pd.Series(marks).groupby(marks).cumcount().to_numpy())
    if keys is not None:
        hashes = np.where(keys != 0, keys, hashes)
    if data.groups is not None:
        hashes = pd.Series(hashes).groupby(groups).transform("min").to_numpy()
    return mixed(hashes, seed) / 2.0**64


def _duplicated(content: np.ndarray, keep: Literal["first", False]) -> np.ndarray:
    if all_differ(content):
        return np.zeros(len(content), dtype=bool)
    return pd.Index(content).duplicated(keep)


def _nearest_share(ranks: np.ndarray, share: float, unit: str) -> np.ndarray:
    """Mark about this share of the rows, lowest ranks first. Rows of one rank stay together."""
    values, counts = np.unique(ranks, return_counts=True)
    if len(values) < 2:
        raise InputError(f"Too few {unit} for a training and a test part: there is only one.")
    return ranks <= values[np.abs(counts.cumsum()[:-1] - share * len(ranks)).argmin()]


def _with_rare_labels_in_training(
    is_test: np.ndarray, labels: sparse.csr_array, groups: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    test_rows = np.flatnonzero(is_test)
    in_test = labels[test_rows].tocsc()
    lost = np.flatnonzero(in_test.sum(axis=0) == np.maximum(labels.sum(axis=0), 1))
    needed = [groups[max(test_rows[in_test[:, [label]].indices], key=draws.item)] for label in lost]
    kept = is_test & ~np.isin(groups, needed)
    return kept if kept.any() else is_test


def split_off(data: Dataset, is_test: np.ndarray) -> Dataset:
    """Move the marked rows to the test set. This overwrites `data.X` to save memory."""
    train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    X_test = take_rows(data.X, test)
    groups, identity = data.groups, data.identity
    if identity:
        by_row = {name: part for name, part in identity._asdict().items() if name != "salts"}
        identity = identity._replace(
            **{n: part[train] for n, part in by_row.items() if part is not None}
        )
    return replace(
        data,
        X=keep_rows(data.X, train),
        labels=data.labels[train],
        X_test=X_test,
        test_labels=data.labels[test],
        groups=None if groups is None else groups[train],
        test_groups=None if groups is None else groups[test],
        times=None if data.times is None else data.times[train],
        ids=None if data.ids is None else data.ids.iloc[train],
        positions=None if data.positions is None else data.positions[train],
        others=data.others.iloc[train],
        test_others=data.others.iloc[test],
        identity=identity,
        is_test=is_test,
    )
