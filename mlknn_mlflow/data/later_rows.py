"""Rows that come after training, to test, predict or monitor. They are read as in training."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.dataset import Features
from mlknn_mlflow.data.sources import Source, open_source
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection import long_form
from mlknn_mlflow.inspection.labels import labels_like
from mlknn_mlflow.inspection.selection import Spec, in_file_order, matching_patterns, select_columns
from mlknn_mlflow.readers.files import read_in_parts
from mlknn_mlflow.readers.options import Reading, user_path, yes_or_no
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.conversion import convert_table, feature_columns
from mlknn_mlflow.schema.frames import leading_to
from mlknn_mlflow.schema.pictures import picture_names
from mlknn_mlflow.schema.table import NO_ROWS, Table, is_empty, naming, notes_on
from mlknn_mlflow.wording import listed

_logger = logging.getLogger(__name__)


class Labelled(NamedTuple):
    X: Features
    labels: sparse.csr_array
    label_names: list[str]
    others: pd.DataFrame
    """The columns that are neither features nor labels."""


def load_labelled(
    path: str | PathLike[str],
    schema: Schema,
    labels: Spec | None = None,
    *,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
) -> Labelled:
    """Load labelled rows for a trained model. The name of a data set gives its test rows.

    The label names are those of the schema, followed by any that only this file has.
    """
    source = open_test(path, labels, Reading(encoding, yes_or_no(header), schema=schema))
    _log_reading(path, source.table, schema, set())
    return read_labelled(source, schema, separator=separator)


def read_rows(
    path: str | PathLike[str],
    schema: Schema,
    *,
    encoding: str | None = None,
    header: bool | str | None = None,
) -> Iterator[tuple[Features, pd.DataFrame]]:
    """Read the features and the unchanged id columns of every row, in one or more parts."""
    reading = Reading(encoding, yes_or_no(header), schema=schema, to_predict=True)
    file = user_path(path)
    is_file = file.is_file() or (file.is_dir() and any(file.rglob("*.parquet")))
    tables = read_in_parts(file, reading) if is_file else [open_test(path, None, reading).table]
    opens = leading_to([*schema.feature_names, *schema.id_columns])
    has_rows, logged = False, set[str]()
    with naming(path):
        for part in tables:
            _log_reading(path, part, schema, logged)
            table = part.flattened(opens)
            id_columns = _id_columns(table, schema)
            # Without ids, answers are matched to rows by their order, so an empty row needs one
            # too.
            if id_columns and table.empty_rows.all():
                continue
            table, has_rows = table.without_empty_rows() if id_columns else table, True
            X = read_features(table, schema, trained_label_columns(table, schema))
            ids = {
                name: as_text(table.column(found_name), ("",))
                for name, found_name in id_columns.items()
            }
            ids |= _picture_paths(table, schema)
            yield X, pd.DataFrame(ids, index=table.index).reset_index(drop=True)
        if not has_rows:
            raise InputError(NO_ROWS)


def read_features(table: Table, schema: Schema, label_columns: Collection[str] = ()) -> Features:
    return convert_table(table, schema, label_columns).as_table(schema)


def _log_reading(path: object, table: Table, schema: Schema, logged: set[str]) -> None:
    """Log how the file was read, if this differs from how the training file was read."""
    for note in notes_on(table) if schema.named else table.notes:
        if note not in logged:
            _logger.warning("%s: %s", path, note)
            logged.add(note)


def _id_columns(table: Table, schema: Schema) -> dict[str, str]:
    """Return the table's name for each of the schema's id columns that it has."""
    features = set(feature_columns(table, schema, trained_label_columns(table, schema)))
    # Without a header, an id's position is known only if no earlier column is missing.
    if not table.named:
        features |= set() if set(schema.feature_names) == features else set(table.names)
    found = {name: table.find(name) for name in schema.id_columns}
    return {
        name: found_name
        for name, found_name in found.items()
        if found_name and found_name not in features
    }


def _picture_paths(table: Table, schema: Schema) -> dict[str, pd.Series]:
    """Return the columns of picture paths, which identify their rows like ids."""
    return {
        column.name: picture_names(table.column(found_name))
        for column in schema.features
        if column.kind == "image" and (found_name := table.find(column.name))
    }


def open_test(data: Any, labels: Spec | None, reading: Reading) -> Source:
    source = open_source(data, labels, reading)
    return replace(source, table=source.standard_test or source.table)


def read_labelled(
    source: Source, schema: Schema, training_spec: Spec | None = None, separator: str | None = None
) -> Labelled:
    with naming(source.origin):
        table = source.records()
        if source.spec is None:
            columns = _find_label_columns(table, schema, training_spec)
        else:
            columns = select_columns(table, source.spec, "--labels")
        labels = labels_like(table, columns, schema, separator)
        if schema.long_form:
            used = [*_id_columns(table, schema).values(), *feature_columns(table, schema, columns)]
            table, labels, _ = long_form.merged(
                table, labels, long_form.number_items(table, used)[0]
            )
        taken = {*labels.columns, *feature_columns(table, schema, labels.columns)}
        others = table.select([name for name in table.dense if name not in taken])
        X = read_features(table, schema, labels.columns)
        return Labelled(X, labels.matrix, labels.names, others)


def trained_label_columns(table: Table, schema: Schema) -> list[str]:
    """Return the label columns of the training table, if this table has them too."""
    if table.declared_labels and not any(name in table for name in schema.tag_columns):
        return in_file_order(table, table.declared_labels)
    if not table.named and len(table.names) <= len({*schema.feature_names, *schema.id_columns}):
        return []
    if tags := [column for name in schema.tag_columns if (column := table.find(name))]:
        return tags
    found = [column for name in schema.label_names if (column := table.find(name))]
    return found if len(found) == len(schema.label_names) else []


def _find_label_columns(table: Table, schema: Schema, training_spec: Spec | None) -> list[str]:
    """Find the label columns by name, because `first:N` is wrong if the columns have moved."""
    columns = trained_label_columns(table, schema)
    if not columns:
        missing = [name for name in schema.label_columns if name not in table]
        raise InputError(
            f"There is no label column {listed(missing or schema.label_columns)}.\n"
            "Add the labels as in training, or say where they are with --labels."
        )
    if training_spec is None or len(schema.tag_columns) == 1:
        return columns
    taken = {*columns, *schema.feature_names, *schema.id_columns, *schema.unused_columns}
    return columns + [name for name in matching_patterns(table, training_spec) if name not in taken]


class Traffic(NamedTuple):
    name: str
    X: Features
    labels: sparse.csr_array | None
    label_names: list[str]
    unreadable: dict[str, str]
    """The problem of each feature column that is missing or cannot be read. `X` has it empty."""


def load_traffic(
    data: Any,
    schema: Schema,
    labels: Spec | None = None,
    *,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
) -> Traffic:
    source = open_test(data, labels, Reading(encoding, yes_or_no(header), schema=schema))
    try:
        return _read(source, schema, separator)
    except InputError:
        table = source.records()
        unreadable = _unreadable_columns(table, schema)
        if not unreadable:
            raise
    empty = np.full(len(table), np.nan)
    table = table.with_columns({table.find(name) or name: empty for name in unreadable})
    return Traffic(source.name, read_features(table, schema), None, [], unreadable)


def _read(source: Source, schema: Schema, separator: str | None) -> Traffic:
    with naming(source.origin):
        table = source.records()
        columns = trained_label_columns(table, schema)
        if source.spec is None and all(is_empty(table.column(name)) for name in columns):
            return Traffic(source.name, read_features(table, schema, columns), None, [], {})
    rows = read_labelled(source, schema, separator=separator)
    return Traffic(source.name, rows.X, rows.labels, rows.label_names, {})


def _unreadable_columns(table: Table, schema: Schema) -> dict[str, str]:
    """Describe each feature column that is missing or cannot be converted.

    A table without any of the model's columns is the wrong table, and not a broken one.
    """
    has_columns = schema.named and any(name in table for name in schema.feature_names)
    if not has_columns or table.matrix is not None:
        return {}
    problems = {}
    for column in schema.features:
        if column.name not in table:
            problems[column.name] = "it is missing from the table"
            continue
        try:
            read_features(table, replace(schema, features=(column,)))
        except InputError as error:
            # The error quotes a cell, so it is shown to the user but is not logged to MLflow.
            _logger.warning("%s", error)
            problems[column.name] = f"some of its cells cannot be read as the kind {column.kind!r}"
    return problems
