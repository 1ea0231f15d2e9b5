"""From a training table and the user's options to a schema, with notes on what was decided."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import CellError, InputError
from mlknn_mlflow.inspection import long_form
from mlknn_mlflow.inspection.kinds import infer_column
from mlknn_mlflow.inspection.labels import learn_labels
from mlknn_mlflow.inspection.notation import file_decimal, with_numbers
from mlknn_mlflow.inspection.roles import CODES, COPY, GROUP, ID, IGNORED, TIME, Roles, assign_roles
from mlknn_mlflow.inspection.selection import (
    Spec,
    in_file_order,
    matching_patterns,
    select_columns,
    select_kinds,
)
from mlknn_mlflow.inspection.suggestions import missing_labels_error
from mlknn_mlflow.inspection.tags import ANGLES, PLAIN_SEPARATORS
from mlknn_mlflow.schema import Column, Schema, convert
from mlknn_mlflow.schema.categories import as_categories
from mlknn_mlflow.schema.cells import refuse_cells, spread_sample
from mlknn_mlflow.schema.conversion import feature_columns
from mlknn_mlflow.schema.dates import days_since_1970
from mlknn_mlflow.schema.labels import Labels
from mlknn_mlflow.schema.matching import is_named_like_key
from mlknn_mlflow.schema.pictures import picture_names
from mlknn_mlflow.schema.table import Table, notes_on
from mlknn_mlflow.wording import counted, listed


@dataclass(frozen=True)
class Overrides:
    """The user's decisions about the columns, which override the inspection."""

    ignore: Spec = ()
    group: str | None = None
    time: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    separator: str | None = None
    like: Schema | None = None
    """The schema of an earlier model. Exactly its features are used again."""


class Inspection(NamedTuple):
    schema: Schema
    labels: Labels
    table: Table
    """The table as it was written, but with one row for each item."""
    typed_table: Table
    """The same table, in which plain numbers are already parsed."""
    positions: np.ndarray
    """Where each of its rows was in the table that was given."""
    notes: tuple[str, ...]
    possible_leaks: tuple[str, ...]
    """The features that may be leaks."""


def inspect_table(
    table: Table, spec: Spec | None, overrides: Overrides, path: str | None
) -> Inspection:
    """Decide how a training table is read.

    `spec` selects the label columns. If it is missing, the error suggests a command with `path`.
    """
    like = overrides.like
    set_aside = dict.fromkeys(select_columns(table, overrides.ignore, "--ignore"), IGNORED)
    group = table.require(overrides.group, "for --group") if overrides.group else None
    set_aside |= {group: GROUP} if group else {}
    time = table.require(overrides.time, "for --time") if overrides.time else None
    label_columns = _label_columns(table, spec, set(set_aside), like, path)
    kinds = select_kinds(table, overrides.kinds, label_columns)
    if like and like.named:
        kinds = _kinds_as_in(like, table, label_columns)
        decided = {*kinds, *label_columns, *set_aside}
        set_aside |= {name: IGNORED for name in table.names if name not in decided}
    if time and time not in kinds and infer_column(time, table.column(time)).kind != "date":
        set_aside.setdefault(
            time, TIME
        )  # Later rows would lie ever farther from the training rows.

    taken = {*label_columns, *set_aside}
    others = [name for name in table.names if name not in taken]
    decimal = file_decimal(table, others)
    earlier = like if like and like.label_names else None
    labels = learn_labels(table, label_columns, overrides.separator, decimal, earlier)
    notes, positions = notes_on(table), np.arange(len(table))
    items = long_form.find_items(table, labels, [*others, *filter(None, [group])])
    if items is not None:
        notes.append(f"Each row gives one tag of an item: {len(table):,} rows are merged by item.")
        table, labels, positions = long_form.merged(table, labels, items)

    numeric = [name for name in others if kinds.get(name, "number") == "number"]
    typed_table = with_numbers(table, numeric, decimal)
    with suggesting_kinds():
        roles = assign_roles(typed_table, labels, set_aside, kinds, decimal)
    for name in roles.lost_pictures:
        notes.append(f"{name!r} names pictures, but none is found from {table.folder.absolute()}.")
    if not roles.features:
        raise InputError(
            "\n".join(["No column is left as a feature.", *notes, *_role_notes(roles)])
        )
    schema = _schema(table, labels, roles, is_long=items is not None)
    schema = replace(schema, key_column=_key_column(table, roles), group_column=group)
    notes += [_labels_note(labels), _features_note(roles.features), *_role_notes(roles)]
    possible_leaks = tuple(name for names in roles.possible_leaks.values() for name in names)
    return Inspection(schema, labels, table, typed_table, positions, tuple(notes), possible_leaks)


@contextmanager
def suggesting_kinds() -> Iterator[None]:
    """Add advice about --kinds to an error in a cell.

    In training, a cell that cannot be read may also mean that its column's kind is wrong.
    """
    try:
        yield
    except CellError as error:
        remedy = "Or set the column's kind with --kinds, or drop it with --ignore."
        raise InputError(f"{error} {remedy}") from None


def row_names(inspection: Inspection) -> pd.Series:
    """Name each row by its picture's path, by its id, or else by its position."""
    table, schema = inspection.table, inspection.schema
    for column in schema.features:
        if column.kind == "image" and (names := picture_names(table.column(column.name))).count():
            return names.fillna("")
    if schema.id_columns:
        return table.column(schema.id_columns[0])
    return pd.Series(inspection.positions)


def read_groups(table: Table, name: str) -> np.ndarray:
    values = table.column(name)
    groups = as_categories(values)
    refuse_cells(name, values, groups.isna(), "names no group.\nGive every row a group.")
    return groups.to_numpy(dtype=object)


def read_times(table: Table, name: str) -> np.ndarray:
    column = infer_column(name, table.column(name))
    if column.kind not in ("date", "number"):
        raise InputError(f"--time needs dates or numbers, and {name!r} has others. Correct them.")
    times = convert(column, table.column(name))
    refuse_cells(name, table.column(name), times.isna(), "has no time.\nGive every row a time.")
    return days_since_1970(times) if column.kind == "date" else times.to_numpy()


def _kinds_as_in(schema: Schema, table: Table, labels: list[str]) -> dict[str, str]:
    names = feature_columns(table, schema, labels)
    ids = {found_name: "id" for name in schema.id_columns if (found_name := table.find(name))}
    return ids | {
        found_name: column.kind for found_name, column in zip(names, schema.features, strict=True)
    }


def _key_column(table: Table, roles: Roles) -> str | None:
    """Return the column that identifies rows. Without an id's name, numbers may be a counter."""
    for name in roles.ids:
        cells = as_categories(spread_sample(table.column(name)))
        is_counter = cells.dropna().str.fullmatch(r"\d{1,7}").all()
        if (is_named_like_key(name) or not is_counter) and cells.nunique() > len(cells) / 2:
            return name
    return None


def _label_columns(
    table: Table, spec: Spec | None, set_aside: set[str], like: Schema | None, path: str | None
) -> list[str]:
    if len(table.names) == 1 and table.delimiter:
        raise InputError(
            "There is only one column.\nSeparate the cells by commas, semicolons, tabs or bars."
        )
    if like and (earlier := _labels_as_in(like, table, spec)):
        columns = earlier
    elif spec is not None:
        columns = select_columns(table, spec, "--labels")
    else:
        columns = in_file_order(table, table.declared_labels)
    if not columns:
        raise missing_labels_error(table, path)
    if set_aside.issuperset(columns):
        raise InputError(f"{listed(columns)} cannot be the labels and also ignored or the group.")
    return [name for name in columns if name not in set_aside]


def _labels_as_in(schema: Schema, table: Table, spec: Spec | None) -> list[str]:
    """Select an earlier model's label columns by name, together with any new label columns.

    Names are used because `last:N` selects other columns once a column is added.
    """
    if table.declared_labels or not schema.named or not schema.label_columns:
        return []
    found = {found_name for name in schema.label_columns if (found_name := table.find(name))}
    found |= set(matching_patterns(table, spec or ())) - set(schema.feature_names)
    return [name for name in table.names if name in found]


def _schema(table: Table, labels: Labels, roles: Roles, is_long: bool) -> Schema:
    left_out = [name for names in roles.left_out.values() for name in names]
    return Schema(
        features=tuple(roles.features),
        label_names=tuple(labels.names),
        named=table.named,
        multiclass=labels.multiclass,
        tag_columns=tuple(labels.columns) if labels.are_tags else (),
        separator=labels.separator,
        long_form=is_long,
        id_columns=tuple(roles.ids),
        unused_columns=tuple(name for name in left_out if name not in roles.ids),
        delimiter=table.delimiter,
        encoding=table.encoding,
    )


def _labels_note(labels: Labels) -> str:
    count, names = len(labels.names), listed(labels.names)
    if not labels.are_tags:
        return f"Labels: {count:,} columns ({names})."
    where = listed(list(map(repr, labels.columns)))
    if labels.multiclass:
        note = f"Labels: {count:,} classes in {where}, one for each row ({names})."
        words = [word for name in labels.names for word in name.split()]
        recur = len(set(words)) < len(words)
        return f"{note} If spaces separate tags, give --separator ' '." if recur else note
    note = f"Labels: {counted(count, 'tag')} in {where} ({names})."
    if labels.separator in (None, ANGLES, *PLAIN_SEPARATORS):
        return note
    return f"{note} They are split at {labels.separator!r}; --separator names another mark."


def _features_note(features: list[Column]) -> str:
    kinds = defaultdict(list)
    for column in features:
        kinds[column.kind].append(column.name)
    parts = [f"{len(names):,} {kind} ({listed(names, 3)})" for kind, names in kinds.items()]
    return f"Features: {'; '.join(parts)}."


def _role_notes(roles: Roles) -> list[str]:
    notes = []
    for reason, names in roles.left_out.items():
        notes.append(f"Left out as {reason}: {listed(names, 12)}.")
        if reason == CODES:
            notes[-1] += f" If their parts mean something, give --kinds {names[0]}=text."
    if not roles.features and roles.left_out.keys() & {ID, COPY}:
        notes.append("To keep a column, give its kind with --kinds, as in --kinds price=number.")
    for reason, names in roles.possible_leaks.items():
        notes.append(
            f"Kept, though {'it' if len(names) == 1 else 'each'} {reason}: {listed(names, 12)}. "
            "If that is a leak, the scores are too high. Leave it out with --ignore."
        )
    return notes
