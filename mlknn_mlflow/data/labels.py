"""Label columns to a 0/1 matrix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow import limits
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.cells import as_text, refuse_cells, spread_sample
from mlknn_mlflow.schema.matching import Header, name_key
from mlknn_mlflow.schema.numbers import TRUTH_WORDS, looks_numeric, truth_values
from mlknn_mlflow.schema.separators import ALWAYS
from mlknn_mlflow.schema.tags import Tags, read_tags
from mlknn_mlflow.wording import listed

_NEVER_GUESSED = "leaves the label unknown.\nFill in 0 or 1, or remove the row."


@dataclass(frozen=True)
class Labels:
    names: list[str]
    matrix: sparse.csr_array
    columns: list[str]
    """The columns of the table that they came from."""
    are_tags: bool = False
    """Named in the cells, rather than each with a 0/1 column."""
    separator: str | None = None

    def __post_init__(self) -> None:
        limits.require_count(len(self.names), limits.MAX_LABELS, "labels")

    @property
    def multiclass(self) -> bool:
        return self.are_tags and bool((np.diff(self.matrix.indptr) == 1).all())


def learn_labels(
    table: Table, columns: list[str], separator: str | None, decimal: str | None
) -> Labels:
    """One column holds tags or classes. Several hold 0 or 1, or else a tag in each cell."""
    if len(columns) > 1 and not hold_tags(table, columns):
        labels = Labels(columns, _indicators(table, columns), columns)
    else:
        tags = _read_tags(table, columns, table.declared_tags, separator)
        if not table.declared_tags:
            _refuse_non_labels(listed(list(map(repr, columns))), tags, decimal, bool(separator))
        labels = Labels(tags.names, tags.matrix, columns, True, tags.separator)
    if not labels.matrix.nnz:
        raise InputError(f"No row has a label in {listed(columns)}. Check --labels.")
    return labels


def labels_like(table: Table, columns: list[str], schema: Schema, separator: str | None) -> Labels:
    """The schema's labels first, then those that only this table has."""
    known = list(schema.label_names)
    is_single = len(columns) == 1 and columns != known
    if is_single or tuple(columns) == schema.tag_columns or hold_tags(table, columns):
        # Another export may well have commas where training had bars.
        separator = separator or (None if schema.separator in ALWAYS else schema.separator)
        tags = _read_tags(table, columns, known, separator)
        if tags.matrix.nnz and not tags.matrix[:, : len(known)].nnz:
            raise InputError(
                f"Column {columns[0]!r} has {listed(tags.names[len(known) :])}, but none of the "
                f"training labels {listed(known)}.\nName the labels as in training."
            )
        return Labels(tags.names, tags.matrix, columns, True)
    if known == [str(position) for position in range(len(columns))] and set(known) != set(columns):
        return Labels(known, _indicators(table, columns), columns)
    header = Header(columns)
    own = [header.find(name) or table.require(name, "for that label") for name in known]
    taken = set(own)
    new = [name for name in columns if name not in taken]
    return Labels(known + new, _indicators(table, own + new), own + new)


def hold_tags(table: Table, columns: Sequence[str]) -> bool:
    """Whether these are like tag1, tag2, …, and neither 0/1 columns nor targets with values."""
    if len(columns) < 2 or truth_values(table.written(columns[0])[:200]).isin((0, 1, -1)).all():
        return False
    rows = spread_sample(pd.Series(range(len(table))))
    cells = pd.concat([as_text(table.written(name).iloc[rows]) for name in columns[:100]], axis=1)
    filled = cells.stack().dropna()
    truth = truth_values(filled)
    if filled.empty or truth.isin((0, 1, -1)).mean() > 0.9:
        return False
    repeats_a_cell = cells.nunique(axis=1) < cells.count(axis=1)
    are_numbered = len({re.sub(r"\d+", "", name) for name in columns}) == 1
    are_words = np.isinf(truth).mean() > 0.5
    are_codes = are_numbered and len(filled) < cells.size
    return bool(repeats_a_cell.mean() < 0.1 and (are_words or are_codes))


def _indicators(table: Table, columns: Sequence[str]) -> sparse.csr_array:
    limits.require_count(len(columns), limits.MAX_LABELS, "labels")
    rows = []
    for name in columns:
        values = table.written(name)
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
        rows.append(np.flatnonzero(truth == 1).astype(np.int32))
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    parts = np.ones(starts[-1], np.int8), np.concatenate(rows), starts
    return sparse.csc_array(parts, shape=(len(table), len(columns))).tocsr()


def _read_tags(
    table: Table, columns: list[str], known: Sequence[str], separator: str | None
) -> Tags:
    cells = [table.written(name) for name in columns]
    for name, values in zip(columns, cells, strict=True):
        if values.dtype.kind in "Mm":
            raise InputError(f"Column {name!r} holds dates, not labels. Change --labels.")
        if values.dtype.kind == "O":
            refuse_cells(name, values, as_text(values, gaps=()) == "?", _NEVER_GUESSED)
    if len(columns) > 1:
        rows = pd.concat(map(as_text, cells), axis=1).to_numpy(dtype=object)
        cells[0] = pd.Series(list(rows), index=table.frame.index, name=columns[0], dtype=object)
    tags = read_tags(cells[0], known, separator)
    counts = tags.matrix.sum(axis=1)
    words = set(map(name_key, tags.names))
    if words and words <= {"0", "1", "-1", "+1", *TRUTH_WORDS} and counts.max() <= 1:
        refuse_cells(columns[0], cells[0], counts == 0, _NEVER_GUESSED)
    return tags


def _refuse_non_labels(column: str, tags: Tags, decimal: str | None, is_vouched: bool) -> None:
    names, counts = pd.Series(tags.names, dtype="str"), tags.matrix.sum(axis=1)
    distinct, uses, rows = len(names), tags.matrix.nnz, len(counts)
    remedy = "Point --labels at a column of tags or classes, or at several 0/1 columns."
    if distinct and not is_vouched and _are_measurements(names, counts, tags.separator, decimal):
        problem = "holds measurements, not labels"
        remedy += " If these are codes, give --separator '|'."
    elif distinct > 0.9 * uses > 5 or (uses <= rows and distinct > max(20, uses / 2)):
        problem = f"has {distinct:,} different values in {rows:,} rows, so it is not a label"
        remedy += " If its cells hold several tags, say what is between them with --separator."
    elif distinct and uses > 0.98 * distinct * rows:
        problem = f"gives (nearly) every row {listed(tags.names)}, so there is nothing to learn"
    else:
        return
    raise InputError(f"Column {column} {problem}.\n{remedy}")


def _are_measurements(
    names: pd.Series, counts: np.ndarray, separator: str | None, decimal: str | None
) -> bool:
    """Unlike codes such as 401.0, which come several to a cell, or recur."""
    if not looks_numeric(names).all():
        return False
    if decimal == separator == ",":  # 1,5 looks like exactly two tags
        return bool(counts.max() == 2 and (counts == 2).sum() > 0.7 * np.count_nonzero(counts))
    hardly_recur = len(names) > counts.sum() / 2 or (counts.max() == 1 and len(names) > 20)
    return bool(names.str.contains(".", regex=False).any() and hardly_recur)
