"""Rows that come after training, to test or to predict, read as the training rows were."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.data.dataset import Features
from mlknn_mlflow.data.features import read_features
from mlknn_mlflow.data.labels import labels_like
from mlknn_mlflow.data.readers import read_in_parts
from mlknn_mlflow.data.selection import Spec, in_file_order, matching_patterns, select_columns
from mlknn_mlflow.data.sources import Source, open_source
from mlknn_mlflow.data.table import NO_ROWS, Table, naming
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.cells import spell
from mlknn_mlflow.wording import listed

Labelled = tuple[Features, np.ndarray, list[str]]


def load_labelled(
    path: str | PathLike[str], schema: Schema, labels: Spec | None = None
) -> Labelled:
    """X, Y and the label names: the schema's, then any that only this file has.

    A set's name gives its test rows.
    """
    return read_labelled(open_test(path, labels), schema)


def read_rows(path: str | PathLike[str], schema: Schema) -> Iterator[tuple[Features, pd.DataFrame]]:
    """The features of every row, and the id columns as they were written, in one or more parts."""
    tables = read_in_parts(Path(path)) if Path(path).is_file() else [open_test(path).table]
    has_rows = False
    with naming(path):
        for table in tables:
            # Among nothing but features, a row of gaps is a row; beside ids or labels, a margin.
            only_features = len(table.names) <= len(schema.features)
            if only_features or not table.empty_rows.all():
                has_rows = True
                yield _features_and_ids(table, schema, only_features)
        if not has_rows:
            raise InputError(NO_ROWS)


def _features_and_ids(
    table: Table, schema: Schema, only_features: bool
) -> tuple[Features, pd.DataFrame]:
    table = table if only_features else table.without_empty_rows()
    X = read_features(table, schema, _trained_label_columns(table, schema))
    ids = {
        name: table.written(found).astype(object).map(spell, na_action="ignore").astype("str")
        for name in schema.id_columns
        if (found := table.find(name)) and (table.named or not only_features)
    }
    return X, pd.DataFrame(ids, index=table.frame.index).reset_index(drop=True)


def open_test(data: Any, labels: Spec | None = None) -> Source:
    source = open_source(data, labels)
    return replace(source, table=source.standard_test or source.table)


def read_labelled(source: Source, schema: Schema, training_spec: Spec | None = None) -> Labelled:
    with naming(source.origin):
        table = source.records()
        if source.spec is None:
            columns = _find_label_columns(table, schema, training_spec)
        else:
            columns = select_columns(table, source.spec, "--labels")
        labels = labels_like(table, columns, schema)
        return read_features(table, schema, labels.columns), labels.Y, labels.names


def _trained_label_columns(table: Table, schema: Schema) -> list[str]:
    """The tags column or else the 0/1 columns of training, if the table has them."""
    if not table.named and len(table.names) <= len(schema.features):
        return []
    for names in ([schema.label_column] if schema.label_column else [], schema.label_names):
        found = [column for name in names if (column := table.find(name))]
        if found and len(found) == len(names):
            return found
    return []


def _find_label_columns(table: Table, schema: Schema, training_spec: Spec | None) -> list[str]:
    """By name rather than by the training spec, since first:N means nothing in another order."""
    if table.declared_labels and not (schema.label_column and schema.label_column in table):
        return in_file_order(table, table.declared_labels)
    columns = _trained_label_columns(table, schema)
    if not columns:
        expected = [schema.label_column] if schema.label_column else schema.label_names
        raise InputError(
            f"There is no label column {listed([name for name in expected if name not in table])}."
            "\nAdd the labels as in training, or say where they are with --labels."
        )
    if training_spec is None or schema.label_column:
        return columns
    taken = {*columns, *schema.feature_names, *schema.id_columns, *schema.unused_columns}
    return columns + [name for name in matching_patterns(table, training_spec) if name not in taken]
