"""Label columns to a 0/1 matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mlknn_mlflow.data import limits
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.data.tags import Tags, read_tags, tag_key
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.cells import as_text, refuse_cells
from mlknn_mlflow.schema.numbers import TRUTH_WORDS, looks_numeric, truth_values
from mlknn_mlflow.wording import listed

_NEVER_GUESSED = "leaves the label unknown.\nFill in 0 or 1, or remove the row."


@dataclass(frozen=True)
class Labels:
    names: list[str]
    Y: np.ndarray
    columns: list[str]
    """The columns of the table that they came from."""

    @property
    def tags_column(self) -> str | None:
        return self.columns[0] if len(self.columns) == 1 else None

    @property
    def multiclass(self) -> bool:
        return self.tags_column is not None and bool((self.Y.sum(axis=1) == 1).all())


def learn_labels(table: Table, columns: list[str]) -> Labels:
    """Several columns hold 0 or 1; a single one holds tags or classes."""
    if len(columns) > 1:
        labels = Labels(columns, _indicators(table, columns), columns)
    else:
        values = table.written(columns[0])
        tags = _checked_tags(values, table.declared_tags)
        if not table.declared_tags:
            _refuse_non_labels(values, tags, table.decimal)
        labels = Labels(tags.names, _dense(tags), columns)
    if not labels.Y.any():
        raise InputError(f"No row has a label in {listed(columns)}. Check --labels.")
    return labels


def labels_like(table: Table, columns: list[str], schema: Schema) -> Labels:
    """The schema's labels first, then those that only this table has."""
    known = list(schema.label_names)
    if len(columns) == 1 and (columns != known or columns[0] == schema.label_column):
        tags = _checked_tags(table.written(columns[0]), known)
        if tags.matrix.nnz and not tags.matrix[:, : len(known)].nnz:
            raise InputError(
                f"Column {columns[0]!r} has {listed(tags.names[len(known) :])}, but none of the "
                f"training labels {listed(known)}.\nName the labels as in training."
            )
        return Labels(tags.names, _dense(tags), columns)
    if known == [str(position) for position in range(len(columns))] and set(known) != set(columns):
        return Labels(known, _indicators(table, columns), columns)
    spellings = {tag_key(name): name for name in columns} | {name: name for name in columns}
    own = [
        spellings.get(name) or spellings.get(tag_key(name)) or table.require(name, "for that label")
        for name in known
    ]
    taken = set(own)
    new = [name for name in columns if name not in taken]
    return Labels(known + new, _indicators(table, own + new), own + new)


def _indicators(table: Table, columns: Sequence[str]) -> np.ndarray:
    _require_room(len(table), len(columns))
    Y = np.empty((len(columns), len(table)), dtype=np.int8)
    for position, name in enumerate(columns):
        values = table.typed(name)
        truth = truth_values(values).to_numpy()
        refuse_cells(name, values, np.isnan(truth), _NEVER_GUESSED)
        absent = 0 if (truth == 0).any() else -1
        refuse_cells(
            name,
            values,
            (truth != 1) & (truth != absent),
            "is not a label value.\nEach of several label columns holds 0/1, -1/+1, true/false or "
            "yes/no. Recode it, or change --labels.",
        )
        Y[position] = truth == 1
    return np.ascontiguousarray(Y.T)


def _checked_tags(values: pd.Series, known: Sequence[str]) -> Tags:
    name = str(values.name)
    if values.dtype.kind in "Mm":
        raise InputError(f"Column {name!r} holds dates, not labels. Change --labels.")
    if isinstance(values.dtype, pd.StringDtype | pd.CategoricalDtype) or values.dtype == object:
        refuse_cells(name, values, as_text(values, gaps=()) == "?", _NEVER_GUESSED)
    tags = read_tags(values, known)
    counts = tags.matrix.sum(axis=1)
    words = {tag_key(tag) for tag in tags.names}
    if words and words <= {"0", "1", "-1", "+1", *TRUTH_WORDS} and counts.max() <= 1:
        refuse_cells(name, values, counts == 0, _NEVER_GUESSED)
    return tags


def _refuse_non_labels(values: pd.Series, tags: Tags, decimal: str | None) -> None:
    names = pd.Series(tags.names, dtype="str")
    distinct, uses = len(names), tags.matrix.nnz
    if distinct and looks_numeric(names).all() and _has_fractions(values, names, decimal):
        problem = "holds measurements, not labels"
    elif distinct > 0.9 * uses > 5 or (uses <= len(values) and distinct > max(20, uses / 2)):
        problem = f"has {distinct:,} different values in {len(values):,} rows, so it is not a label"
    elif distinct == 1 and uses == len(values):
        problem = f"is {tags.names[0]!r} in every row, so there is nothing to learn"
    else:
        return
    raise InputError(
        f"Column {values.name!r} {problem}.\n"
        "Point --labels at a column of tags or classes, or at several 0/1 columns."
    )


def _has_fractions(values: pd.Series, names: pd.Series, decimal: str | None) -> bool:
    """Decimal commas make a measurement look like exactly two tags in nearly every row."""
    pairs = as_text(values).dropna().str.fullmatch(r"-?\d+,\d+")
    return bool(
        names.str.contains(".", regex=False).any() or (decimal == "," and pairs.mean() > 0.8)
    )


def _dense(tags: Tags) -> np.ndarray:
    _require_room(*tags.matrix.shape)
    return tags.matrix.toarray()


def _require_room(rows: int, labels: int) -> None:
    limits.require_count(labels, limits.MAX_LABELS, "labels")
    limits.require_memory(rows, labels, 1, "labels")
