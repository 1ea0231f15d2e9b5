"""The role of each column of a training table: feature, label, id or none."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import pandas as pd

from mlknn_mlflow.data.label_copies import LabelCopies, Likeness
from mlknn_mlflow.data.labels import Labels
from mlknn_mlflow.data.notation import has_fractions
from mlknn_mlflow.data.row_ids import is_row_id, is_unique_code, looks_like_row_numbers
from mlknn_mlflow.data.table import Table, is_empty
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Column, Kind, convert, infer_column
from mlknn_mlflow.schema.matching import name_key

ID = "row ids (copied to predictions)"
CODES = "codes that never repeat (copied to predictions)"
COPY = "repeating the labels"
EMPTY = "empty"
IGNORED = "ignored"
GROUP = "the group"
TIME = "the time"

TOO_GOOD = "follows the labels very closely"
ROW_NUMBERS = "could be a row number"


@dataclass
class Roles:
    features: list[Column] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The columns, by reason."""
    doubtful: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The features that may be leaks, by reason."""
    ids: list[str] = field(default_factory=list)

    def leave_out(self, name: str, reason: str, is_id: bool = False) -> None:
        self.left_out[reason].append(name)
        self.ids += [name] if is_id else []


def assign_roles(
    table: Table,
    labels: Labels,
    set_aside: Mapping[str, str],
    kinds: Mapping[str, str],
    decimal: str | None,
) -> Roles:
    """`set_aside` gives the reason for the columns that the user took out."""
    roles, copies = Roles(), LabelCopies(labels)
    label_columns, label_keys = set(labels.columns), set(map(name_key, labels.names))
    for name in table.names:
        if name in label_columns:
            continue
        is_decided = name in set_aside or name in kinds
        is_sparse = name in table.sparse_positions
        if is_sparse and not is_decided and not _sparse_suspect(table, name, label_keys):
            roles.features.append(Column(name))
            continue
        values = table.written(name)
        if name in set_aside:  # an id is worth copying to the predictions all the same
            roles.leave_out(
                name, set_aside[name], kinds.get(name) == "id" or is_row_id(name, values)
            )
        elif kinds.get(name) == "id":
            roles.leave_out(name, ID, is_id=True)
        # Callers send every column of an array, and by position.
        elif is_decided or table.positional or _is_measurement(values):
            roles.features.append(_feature(values, cast(Kind | None, kinds.get(name)), decimal))
        else:
            _judge(roles, values, name == table.names[0], copies, decimal)
    return roles


def _judge(
    roles: Roles, values: pd.Series, is_first: bool, copies: LabelCopies, decimal: str | None
) -> None:
    name = str(values.name)
    if is_empty(values):
        return roles.leave_out(name, EMPTY)
    if is_row_id(name, values, is_first):
        return roles.leave_out(name, ID, is_id=True)
    likeness = copies.likeness(name, values)
    if likeness is Likeness.COPY:
        return roles.leave_out(name, COPY)
    column = _feature(values, None, decimal)
    if column.kind == "category" and is_unique_code(convert(column, values)):
        return roles.leave_out(name, CODES, is_id=True)
    if likeness is Likeness.CLOSE:
        roles.doubtful[TOO_GOOD].append(name)
    elif column.kind == "number" and looks_like_row_numbers(values):
        roles.doubtful[ROW_NUMBERS].append(name)
    return roles.features.append(column)


def _is_measurement(values: pd.Series) -> bool:
    return values.dtype == np.float64 and has_fractions(values.to_numpy())


def _sparse_suspect(table: Table, name: str, label_keys: Collection[str]) -> bool:
    """Only a full column can be an id, and a rare word may match a rare label by chance."""
    if table.matrix is None or not table.named:
        return False
    position = table.sparse_positions[name]
    filled = table.matrix.indptr[position + 1] - table.matrix.indptr[position]
    return filled >= len(table) - 1 or name_key(name) in label_keys


def _feature(values: pd.Series, kind: Kind | None, decimal: str | None) -> Column:
    try:
        return infer_column(str(values.name), values, decimal, kind)
    except InputError as error:
        raise with_remedy(error) from None


def with_remedy(error: InputError) -> InputError:
    return InputError(f"{error} Or set the column's kind with --kinds, or drop it with --ignore.")
