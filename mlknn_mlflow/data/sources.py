"""Whatever was given as data, opened as a table."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from mlknn_mlflow.data import catalogue
from mlknn_mlflow.data.readers import read_file, unpacked_name
from mlknn_mlflow.data.readers.memory import array_table, with_labels
from mlknn_mlflow.data.selection import Spec
from mlknn_mlflow.data.table import Table, naming
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.wording import nearest


@dataclass(frozen=True)
class Source:
    name: str
    origin: str
    """The set's name or the path as given; what error messages start with."""
    table: Table
    spec: Spec | None = None
    """What selects the label columns, unless the labels came as an array."""
    standard_test: Table | None = None
    in_memory: bool = False

    def records(self) -> Table:
        """Without the empty rows that spreadsheets leave."""
        return self.table if self.in_memory else self.table.without_empty_rows()


def open_source(data: Any, labels: Any = None) -> Source:
    """A named set, a file, a DataFrame, an array with its labels, or an (X, Y) pair."""
    if isinstance(data, tuple) and len(data) == 2:
        data, labels = data
    if isinstance(labels, str) and not labels.strip():
        labels = None
    source = _open_path(data) if isinstance(data, str | PathLike) else _open_memory(data)
    if labels is None or _names_columns(labels, source.table):
        return replace(source, spec=labels)
    with naming(source.origin):
        return replace(source, table=with_labels(source.table, labels))


def _names_columns(labels: Any, table: Table) -> bool:
    """A list of words may be column names, or one class for each row."""
    if isinstance(labels, str | PathLike | pd.Index):
        return True
    if not isinstance(labels, list | tuple) or not all(isinstance(term, str) for term in labels):
        return False
    return len(labels) != len(table) or all(term in table for term in labels)


def _open_memory(data: Any) -> Source:
    origin = "DataFrame" if isinstance(data, pd.DataFrame) else "array"
    with naming(origin):
        return Source("data", origin, array_table(data), in_memory=True)


def _open_path(data: str | PathLike[str]) -> Source:
    origin, path = str(data), Path(data).expanduser()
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
        return Source(unpacked_name(path).stem, origin, read_file(path))
