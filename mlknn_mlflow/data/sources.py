"""Open any supported kind of data as a table."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.data import catalogue
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.selection import Spec, terms_of
from mlknn_mlflow.readers.files import read_file, unpacked_name
from mlknn_mlflow.readers.memory import table_from_memory, with_labels
from mlknn_mlflow.readers.options import Reading, shown, user_path
from mlknn_mlflow.schema.frames import all_but, in_order_of, leading_to
from mlknn_mlflow.schema.table import Table, naming
from mlknn_mlflow.wording import nearest


@dataclass(frozen=True)
class Source:
    name: str
    origin: str
    """The name of the data set, or the path as it was given. Error messages start with it."""
    table: Table
    spec: Spec | None = None
    """The selection of the label columns. It is None if the labels came as an array."""
    standard_test: Table | None = None
    in_memory: bool = False

    def records(self) -> Table:
        """Return the table without the empty rows that spreadsheets leave behind."""
        return self.table if self.in_memory else self.table.without_empty_rows()

    def record_positions(self) -> np.ndarray:
        return (
            np.arange(len(self.table)) if self.in_memory else np.flatnonzero(~self.table.empty_rows)
        )


def open_source(data: Any, labels: Any, reading: Reading) -> Source:
    """Open a named data set, a file, a DataFrame, an array with its labels, or an (X, Y) pair."""
    if isinstance(data, tuple) and len(data) == 2:
        data, labels = data
    if isinstance(labels, str) and not labels.strip():
        labels = None
    asked = terms_of(labels) if _could_name_columns(labels) else []
    reading = replace(reading, columns=(*reading.columns, *asked[:100]))
    source = _open_path(data, reading) if isinstance(data, str | PathLike) else _open_memory(data)
    with naming(source.origin):
        table = _flattened(source.table, asked, reading)
        if labels is None or _names_columns(labels, table):
            return replace(source, table=table, spec=labels)
        return replace(source, table=with_labels(table, in_order_of(data, labels)))


def _flattened(table: Table, labels: list[str], reading: Reading) -> Table:
    """Expand nested objects into columns, except for the objects that hold the labels."""
    if schema := reading.schema:
        wanted = [*schema.feature_names, *schema.id_columns, *schema.label_columns, *labels]
        return table.flattened(leading_to(wanted))
    return table.flattened(all_but(labels))


def _could_name_columns(labels: Any) -> bool:
    is_words = isinstance(labels, list | tuple) and all(isinstance(term, str) for term in labels)
    return is_words or isinstance(labels, str | PathLike | pd.Index)


def _names_columns(labels: Any, table: Table) -> bool:
    """Tell whether a list of words holds column names, and not one class for each row."""
    if not isinstance(labels, list | tuple) or not _could_name_columns(labels):
        return _could_name_columns(labels)
    return len(labels) != len(table) or all(term in table for term in labels)


def _open_memory(data: Any) -> Source:
    origin = "DataFrame" if isinstance(data, pd.DataFrame) else "array"
    with naming(origin):
        return Source("data", origin, table_from_memory(data), in_memory=True)


def _open_path(data: str | PathLike[str], reading: Reading) -> Source:
    origin, path = shown(data), user_path(data)
    if origin.lower() in catalogue.NAMES and not path.is_file():
        train, test = catalogue.read_named(origin.lower())
        return Source(origin.lower(), origin.lower(), train, standard_test=test)
    if not path.exists():
        neighbours = [other.name for other in path.parent.glob("*")]
        raise InputError(
            f"There is no file {origin}.{nearest(path.name, [*neighbours, *catalogue.NAMES])}\n"
            f"Give a file's path, or one of {', '.join(catalogue.NAMES)}."
        )
    with naming(origin):
        return Source(shown(unpacked_name(path.absolute()).stem), origin, read_file(path, reading))
