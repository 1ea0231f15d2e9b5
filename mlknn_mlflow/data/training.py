"""Learn the schema from a training table, and read that table by it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from mlknn_mlflow.data import long_form, notes
from mlknn_mlflow.data.dataset import Dataset
from mlknn_mlflow.data.features import feature_columns, other_columns, read_features
from mlknn_mlflow.data.labels import Labels, learn_labels
from mlknn_mlflow.data.levels import with_levels
from mlknn_mlflow.data.notation import file_decimal, with_numbers
from mlknn_mlflow.data.roles import GROUP, IGNORED, TIME, Roles, assign_roles, with_remedy
from mlknn_mlflow.data.selection import (
    Spec,
    in_file_order,
    matching_patterns,
    select_columns,
    select_kinds,
)
from mlknn_mlflow.data.sources import Source
from mlknn_mlflow.data.suggestions import missing_labels_error
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.dates import days_since_1970
from mlknn_mlflow.schema import Column, Schema, convert, infer_column
from mlknn_mlflow.schema.categories import as_categories
from mlknn_mlflow.schema.cells import few_levels, refuse_cells, spread_sample
from mlknn_mlflow.schema.id_names import is_named_like_key
from mlknn_mlflow.schema.matching import Header
from mlknn_mlflow.schema.pictures import holds_pictures, names_pictures, picture_names
from mlknn_mlflow.schema.rows import take_rows
from mlknn_mlflow.wording import listed


@dataclass(frozen=True)
class Overrides:
    """What the user says about the columns."""

    ignore: Spec = ()
    group: str | None = None
    time: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    separator: str | None = None
    like: Schema | None = None
    """An earlier model's schema, whose features are wanted again, and no others."""


def read_training(source: Source, overrides: Overrides) -> Dataset:
    """All rows for training, and none for testing."""
    table = source.records()
    set_aside = dict.fromkeys(select_columns(table, overrides.ignore, "--ignore"), IGNORED)
    group = table.require(overrides.group, "for --group") if overrides.group else None
    set_aside |= {group: GROUP} if group else {}
    time = table.require(overrides.time, "for --time") if overrides.time else None
    label_columns = _label_columns(source, table, set(set_aside), overrides.like)
    kinds = select_kinds(table, overrides.kinds, label_columns)
    if overrides.like and overrides.like.named:
        kinds = _kinds_as_in(overrides.like, table, label_columns)
        decided = {*kinds, *label_columns, *set_aside}
        set_aside |= {name: IGNORED for name in table.names if name not in decided}
    if time and time not in kinds and _time_column(table, time).kind != "date":
        set_aside.setdefault(time, TIME)  # a number would grow out of the training rows' range
    taken = {*label_columns, *set_aside}
    others = [name for name in table.names if name not in taken]
    decimal = file_decimal(table, others)
    labels = learn_labels(table, label_columns, overrides.separator, decimal)
    if overrides.like:
        labels = replace(labels, names=_spelled_as_in(overrides.like, labels.names))

    said, positions = list(table.notes), np.arange(len(table))
    items = long_form.find_items(table, labels, [*others, *filter(None, [group])])
    if items is not None:
        said.append(f"Each row gives one tag of an item: {len(table):,} rows are merged by item.")
        table, labels, positions = long_form.merged(table, labels, items)

    typed = with_numbers(
        table, [name for name in others if kinds.get(name, "number") == "number"], decimal
    )
    typed = with_levels(typed, others, kinds)
    undecided = [name for name in others if name not in kinds and _may_be_pictures(typed, name)]
    kinds |= {
        name: "image" for name in undecided if holds_pictures(typed.written(name), table.folder)
    }
    for name in undecided:  # Hugging Face stores a picture as both
        if name.endswith(".path") and kinds.get(name.removesuffix("path") + "bytes") == "image":
            kinds[name] = "id"
    said += [
        f"{name!r} names pictures, but none is found from {table.folder.absolute()}."
        for name in undecided
        if name not in kinds and names_pictures(typed.written(name))
    ]
    roles = assign_roles(typed, labels, set_aside, kinds, decimal)
    if not roles.features:
        raise InputError(
            "\n".join(["No column is left as a feature.", *said, *notes.role_notes(roles)])
        )
    schema = _schema(table, labels, roles, is_long=items is not None)
    schema = replace(schema, key_column=_key_column(table, roles), group_column=group)
    try:
        X = read_features(typed, schema, labels.columns)
    except InputError as error:
        raise (with_remedy(error) if str(error).startswith("Column") else error) from None
    said += [notes.labels_note(labels), notes.features_note(roles.features)]
    return Dataset(
        name=source.name,
        source=source.origin,
        X=X,
        labels=labels.matrix,
        X_test=take_rows(X, np.arange(0)),
        test_labels=labels.matrix[:0],
        schema=schema,
        groups=read_groups(table, group) if group else None,
        times=read_times(table, time) if time else None,
        others=other_columns(table, [*schema.id_columns, *schema.unused_columns]),
        ids=_row_names(table, roles, positions),
        positions=source.record_positions()[positions],
        notes=(*said, *notes.role_notes(roles)),
        doubtful=tuple(name for names in roles.doubtful.values() for name in names),
    )


def _may_be_pictures(table: Table, name: str) -> bool:
    if name in table.sparse_positions or name in table.parsed:
        return False
    levels = few_levels(table.written(name))
    return levels is None or any(map(_may_be_a_picture, levels))


@lru_cache(maxsize=1024)
def _may_be_a_picture(cell: str) -> bool:
    return names_pictures(pd.Series([cell])) or holds_pictures(pd.Series([cell]))


def _row_names(table: Table, roles: Roles, positions: np.ndarray) -> pd.Series:
    for column in roles.features:
        if column.kind == "image" and (names := picture_names(table.written(column.name))).count():
            return names.fillna("")
    return table.written(roles.ids[0]) if roles.ids else pd.Series(positions)


def read_groups(table: Table, name: str) -> np.ndarray:
    values = table.written(name)
    groups = as_categories(values)
    refuse_cells(name, values, groups.isna(), "names no group.\nGive every row a group.")
    return groups.to_numpy(dtype=object)


def read_times(table: Table, name: str) -> np.ndarray:
    column = _time_column(table, name)
    if column.kind not in ("date", "number"):
        raise InputError(f"--time needs dates or numbers, and {name!r} has others. Correct them.")
    times = convert(column, table.written(name))
    refuse_cells(name, table.written(name), times.isna(), "is no time.\nGive every row a time.")
    return days_since_1970(times) if column.kind == "date" else times.to_numpy()


def _time_column(table: Table, name: str) -> Column:
    return infer_column(name, table.written(name))


def _kinds_as_in(schema: Schema, table: Table, labels: list[str]) -> dict[str, str]:
    names = feature_columns(table, schema, labels)
    ids = {own: "id" for name in schema.id_columns if (own := table.find(name))}
    return ids | {own: column.kind for own, column in zip(names, schema.features, strict=True)}


def _key_column(table: Table, roles: Roles) -> str | None:
    """Whole numbers under any other name may just count the rows of this export."""
    for name in roles.ids:
        cells = as_categories(spread_sample(table.written(name)))
        is_counter = cells.dropna().str.fullmatch(r"\d{1,7}").all()
        if (is_named_like_key(name) or not is_counter) and cells.nunique() > len(cells) / 2:
            return name
    return None


def _label_columns(
    source: Source, table: Table, set_aside: set[str], like: Schema | None
) -> list[str]:
    if len(table.names) == 1 and table.delimiter:
        raise InputError(
            "There is only one column.\nSeparate the cells by commas, semicolons, tabs or bars."
        )
    if like and (earlier := _labels_as_in(like, table, source.spec)):
        columns = earlier
    elif source.spec is not None:
        columns = select_columns(table, source.spec, "--labels")
    else:
        columns = in_file_order(table, table.declared_labels)
    if not columns:
        raise missing_labels_error(table, None if source.in_memory else source.origin)
    if set_aside.issuperset(columns):
        raise InputError(f"{listed(columns)} cannot be the labels and also ignored or the group.")
    return [name for name in columns if name not in set_aside]


def _labels_as_in(schema: Schema, table: Table, spec: Spec | None) -> list[str]:
    """By name, since last:N means something else once a column is added; and any that are new."""
    if table.declared_labels or not schema.named or not schema.label_columns:
        return []
    found = {own for name in schema.label_columns if (own := table.find(name))}
    found |= set(matching_patterns(table, spec or ())) - set(schema.feature_names)
    return [name for name in table.names if name in found]


def _spelled_as_in(schema: Schema, names: list[str]) -> list[str]:
    """Callers match the labels as text, so `billing` must not become `Billing` in a new version."""
    earlier = Header(schema.label_names)
    spelled = [earlier.find(name) or name for name in names]
    return spelled if len(set(spelled)) == len(names) else names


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
