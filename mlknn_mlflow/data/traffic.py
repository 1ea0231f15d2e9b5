"""Rows to monitor, which may lack labels, and may have columns that cannot be read at all."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.data.dataset import Features
from mlknn_mlflow.data.later_rows import (
    open_test,
    read_features,
    read_labelled,
    trained_label_columns,
)
from mlknn_mlflow.data.sources import Source
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.selection import Spec
from mlknn_mlflow.readers.options import Reading, yes_or_no
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.table import Table, is_empty, naming

_logger = logging.getLogger(__name__)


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
    """A table without any of the model's columns is the wrong table, and not a broken one."""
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
