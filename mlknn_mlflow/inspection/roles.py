"""Decide the role of each column of a training table: feature, label, id or unused."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import cast

import numpy as np
import pandas as pd

from mlknn_mlflow.inspection.kinds import (
    holds_pictures,
    infer_columns,
    may_be_pictures,
    names_pictures,
)
from mlknn_mlflow.inspection.leaks import LeakFinder, Likeness, Signs
from mlknn_mlflow.inspection.notation import has_fractions
from mlknn_mlflow.inspection.profile import profiles_of
from mlknn_mlflow.inspection.row_ids import is_row_id, is_unique_code, looks_like_row_numbers
from mlknn_mlflow.schema import Column, Kind, convert
from mlknn_mlflow.schema.blocks import Block, map_blocks
from mlknn_mlflow.schema.labels import Labels
from mlknn_mlflow.schema.matching import is_named_like_id
from mlknn_mlflow.schema.numbers import is_numeric
from mlknn_mlflow.schema.table import Table, is_empty

# The reasons for leaving a column out, in the words of the notes.
ID = "row ids (copied to predictions)"
CODES = "codes that never repeat (copied to predictions)"
COPY = "repeating the labels"
EMPTY = "empty"
IGNORED = "ignored"
GROUP = "the group"
TIME = "the time"

# The reasons for suspecting a leak.
TOO_GOOD = "follows the labels very closely"
ROW_NUMBERS = "could be a row number"


@dataclass
class Roles:
    features: list[Column] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The columns that are not used, grouped by the reason."""
    possible_leaks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The features that may be leaks, grouped by the reason."""
    ids: list[str] = field(default_factory=list)
    lost_pictures: list[str] = field(default_factory=list)
    """The columns that name pictures, of which none was found."""


def assign_roles(
    table: Table,
    labels: Labels,
    set_aside: Mapping[str, str],
    kinds: Mapping[str, str],
    decimal: str | None,
) -> Roles:
    """Decide the role of every column but the labels.

    `set_aside` gives the reason for each column that the user took out. A column whose kind the
    user gave is never left out by a guess.
    """
    label_columns = set(labels.columns)
    names = [name for name in table.names if name not in label_columns]
    left_out = {name: ID for name in names if kinds.get(name) == "id"} | dict(set_aside)
    leaks, roles = LeakFinder(labels), Roles()
    undecided = [name for name in names if name not in left_out and name not in kinds]
    suspects = _suspects(table, undecided, leaks)

    pictures = {name for name in suspects if holds_pictures(table.column(name), table.folder)}
    suspicions = {}
    for name, signs in suspects.items():
        values = table.column(name)
        if name.endswith(".path") and name.removesuffix("path") + "bytes" in pictures:
            left_out[name] = ID  # Hugging Face stores a picture's path beside its bytes.
        elif name not in pictures and names_pictures(values):
            roles.lost_pictures.append(name)
        # Callers send every column of an array, so none of them can be left out.
        if name not in pictures and name not in left_out and not table.positional:
            reason = _reason_against(values, name == table.names[0], leaks, signs)
            if reason in (EMPTY, ID, COPY):
                left_out[name] = reason
            else:
                suspicions[name] = reason

    kept = [name for name in names if name not in left_out]
    inferred = [name for name in kept if name in table.dense or name in kinds or name in suspects]
    given = {name: cast(Kind, kinds[name]) for name in inferred if name in kinds}
    columns = dict(zip(inferred, infer_columns(table, inferred, given, decimal), strict=True))
    for name in suspicions:
        if columns[name].kind == "category" and is_unique_code(
            convert(columns[name], table.column(name))
        ):
            left_out[name] = CODES

    for name in names:
        if name in left_out:
            roles.left_out[left_out[name]].append(name)
            # An id is copied to the predictions even if the user has set it aside.
            is_id = kinds.get(name) == "id" or (
                name in set_aside and is_row_id(name, table.column(name))
            )
            roles.ids += [name] if is_id or left_out[name] in (ID, CODES) else []
            continue
        roles.features.append(columns.get(name) or Column(name))
        suspicion = suspicions.get(name)
        if suspicion == TOO_GOOD or (suspicion and columns[name].kind == "number"):
            roles.possible_leaks[suspicion].append(name)
    return roles


def _suspects(table: Table, names: list[str], leaks: LeakFinder) -> dict[str, Signs]:
    """Find the few columns that may be empty, ids, pictures or leaks, by a sample of the rows."""
    names = [name for name in names if _needs_screening(table, name, leaks)]
    columns = list(map(table.cells, names))
    if len(leaks.sample) < len(table):
        columns = [cells.take(leaks.sample) for cells in columns]

    def screen(block: Block) -> Iterator[tuple[str, Signs]]:
        is_suspect = np.ones(len(block.positions), dtype=bool)
        if block.is_text or is_numeric(block.cells):
            profile = profiles_of(block)[0]
            is_suspect = 2 * profile.distinct() >= profile.cells()
            is_suspect |= profile.cells(may_be_pictures(profile.texts)) > 0
        for at, suspect, signs in zip(block.positions, is_suspect, leaks.signs(block), strict=True):
            name = names[at]
            if suspect or any(signs) or is_named_like_id(name) or leaks.is_named_like_a_label(name):
                yield name, signs

    found = dict(chain(*map_blocks(lambda block: list(screen(block)), columns)))
    return {name: found[name] for name in names if name in found}


def _needs_screening(table: Table, name: str, leaks: LeakFinder) -> bool:
    if table.matrix is not None and name not in table.dense:
        # A sparse column is checked only if nearly all its cells are non-zero, as in an id, or if
        # it has a label's name. Others, such as rare words, may match a label by chance.
        position = table.sparse_positions[name]
        n_filled = table.matrix.indptr[position + 1] - table.matrix.indptr[position]
        return table.named and (n_filled >= len(table) - 1 or leaks.is_a_label(name))
    cells = table.dense[name]
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        # A column with fractions is always a feature, so it is not checked.
        return not (table.positional or (cells.dtype.kind == "f" and has_fractions(cells)))
    return True


def _reason_against(
    values: pd.Series, is_first: bool, leaks: LeakFinder, signs: Signs
) -> str | None:
    """Give the reason to leave a column out or to suspect it, if there is one."""
    name = str(values.name)
    if is_empty(values):
        return EMPTY
    if is_row_id(name, values, is_first):
        return ID
    likeness = leaks.likeness(name, values, signs)
    if likeness is not Likeness.NONE:
        return COPY if likeness is Likeness.COPY else TOO_GOOD
    return ROW_NUMBERS if looks_like_row_numbers(values) else None
