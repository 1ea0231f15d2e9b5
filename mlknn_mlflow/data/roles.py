"""The role of each column of a training table: feature, label, id or none."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import cast

from mlknn_mlflow.data.label_copies import LabelCopies
from mlknn_mlflow.data.labels import Labels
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
        is_plain = name in table.sparse_positions and not _sparse_suspect(table, name, label_keys)
        is_decided = name in set_aside or name in kinds
        if is_plain and not is_decided:
            roles.features.append(Column(name))
            continue
        values = table.written(name)
        # Callers send every column of an array, and by position.
        is_judged = not is_decided and not table.positional
        reason = set_aside.get(name) or (ID if kinds.get(name) == "id" else None)
        reason = reason or (_reason_to_leave_out(table, name, copies) if is_judged else None)
        if not reason:
            column = _feature(table, name, cast(Kind | None, kinds.get(name)), decimal)
            if is_judged and column.kind == "category" and is_unique_code(convert(column, values)):
                reason = CODES
        if reason:
            roles.left_out[reason].append(name)
            # An id is worth copying to the predictions even if it was ignored or is the group.
            if reason in (ID, CODES) or (name in set_aside and is_row_id(name, values)):
                roles.ids.append(name)
            continue
        roles.features.append(column)
        if is_judged and copies.looks_too_good(name, values):
            roles.doubtful[TOO_GOOD].append(name)
        elif is_judged and looks_like_row_numbers(values):
            roles.doubtful[ROW_NUMBERS].append(name)
    return roles


def _sparse_suspect(table: Table, name: str, label_keys: Collection[str]) -> bool:
    """Only a full column can be an id, and a rare word may match a rare label by chance."""
    if table.matrix is None or not table.named:
        return False
    position = table.sparse_positions[name]
    filled = table.matrix.indptr[position + 1] - table.matrix.indptr[position]
    return filled >= len(table) - 1 or name_key(name) in label_keys


def _reason_to_leave_out(table: Table, name: str, copies: LabelCopies) -> str | None:
    values = table.written(name)
    if is_empty(values):
        return EMPTY
    if is_row_id(name, values, is_first=name == table.names[0]):
        return ID
    return COPY if copies.is_copy(name, values) else None


def _feature(table: Table, name: str, kind: Kind | None, decimal: str | None) -> Column:
    try:
        return infer_column(name, table.written(name), decimal, kind)
    except InputError as error:
        raise with_remedy(error) from None


def with_remedy(error: InputError) -> InputError:
    return InputError(f"{error} Or set the column's kind with --kinds, or drop it with --ignore.")
