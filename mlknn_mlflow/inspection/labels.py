"""The one reader of labels, for a table's columns and for the `y` of `fit` and of a scorer."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from mlknn_mlflow import limits
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.tags import read_tags
from mlknn_mlflow.readers.memory import label_table
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.blocks import Block, map_blocks
from mlknn_mlflow.schema.cells import as_text, refuse_cells, spread_sample
from mlknn_mlflow.schema.frames import as_frame
from mlknn_mlflow.schema.labels import Labels, as_label_matrix
from mlknn_mlflow.schema.matching import Header, name_key
from mlknn_mlflow.schema.numbers import TRUTH_WORDS, is_numeric, looks_numeric, truth_values
from mlknn_mlflow.schema.table import Table
from mlknn_mlflow.wording import listed

_UNKNOWN = "leaves the label unknown.\nFill in 0 or 1, or remove the row."
_NO_INDICATOR = (
    "is not a label value.\nEach of several label columns holds 0/1, -1/+1, true/false or yes/no. "
    "Recode it, or choose other label columns."
)
_INDICATOR_VALUES = (0, 1, -1)

# Several columns hold tags, as `tag1` and `tag2` do, unless their cells are mostly 0 or 1, or
# rows often have one value twice, as ratings do.
_MOST_INDICATOR_CELLS, _MOST_ROWS_WITH_REPEATS = 0.9, 0.1
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 200, 100
# Labels recur. These many different values among the cells are names or measurements instead.
_UNIQUE_SHARE, _FEWEST_USES, _MANY_VALUES = 0.9, 5, 20
_NEARLY_EVERY_ROW = 0.98
_DECIMAL_PAIRS = 0.7  # If so many cells have exactly two tags, as in 1,5, they are decimals.


def read_labels(
    table: Table,
    columns: Sequence[str],
    are_tags: bool,
    known: Sequence[str] = (),
    separator: str | None = None,
    earlier: Schema | None = None,
) -> Labels:
    """Read columns of tags, or else one 0/1 column for each label."""
    if are_tags:
        labels = _read_tags(table, list(columns), known, separator, earlier)
    else:
        labels = _read_indicators(table, list(columns))
    if labels.unknown is not None:
        label = labels.unknown.indices.min()
        name, is_unknown = columns[label], labels.unknown[:, [label]].toarray()[:, 0]
        refuse_cells(name, table.column(name), is_unknown, _UNKNOWN)
    return labels


def learn_labels(
    table: Table,
    columns: list[str],
    separator: str | None,
    decimal: str | None,
    like: Schema | None,
) -> Labels:
    """Read the labels of a training table, and refuse columns that cannot be labels."""
    are_tags = len(columns) == 1 or hold_tags(table, columns)
    labels = read_labels(table, columns, are_tags, table.declared_tags, separator, like)
    if are_tags and not table.declared_tags:
        _refuse_non_labels(listed(list(map(repr, columns))), labels, decimal, bool(separator))
    if not labels.matrix.nnz:
        raise InputError(f"No row has a label in {listed(columns)}. Check --labels.")
    if like is None:
        return labels
    # Callers match labels as text, so `billing` must not become `Billing` in a new version.
    earlier = Header(like.label_names)
    names = [earlier.find(name) or name for name in labels.names]
    return replace(labels, names=names) if len(set(names)) == len(names) else labels


def labels_like(table: Table, columns: list[str], schema: Schema, separator: str | None) -> Labels:
    """Read the labels of a later table. The schema's labels come first, and then any new ones."""
    known = list(schema.label_names)
    is_single = len(columns) == 1 and columns != known
    if is_single or tuple(columns) == schema.tag_columns or hold_tags(table, columns):
        labels = read_labels(table, columns, True, known, separator, schema)
        if labels.matrix.nnz and not labels.matrix[:, : len(known)].nnz:
            raise InputError(
                f"Column {columns[0]!r} has {listed(labels.names[len(known) :])}, but none of the "
                f"training labels {listed(known)}.\nName the labels as in training."
            )
        return labels
    if known == [str(position) for position in range(len(columns))] and set(known) != set(columns):
        return replace(read_labels(table, columns, False), names=known)
    header = Header(columns)
    matched = [header.find(name) or table.require(name, "for that label") for name in known]
    taken = set(matched)
    new = [name for name in columns if name not in taken]
    return replace(read_labels(table, matched + new, False), names=known + new)


def given_labels(y: Any, known: Sequence[str] = ()) -> Labels:
    """Read a caller's `y`: a 0/1 matrix, a table of label columns, or one cell for each row."""
    if (cells := single_column(y, len(known))) is not None:
        return read_tags(cells, known)
    table = label_table(np.asarray(y) if isinstance(y, list | tuple) else y)
    # Columns that have the known names are matched by name, and all others by position.
    columns = list(known) if set(known) == set(table.names) else table.names
    has_words = any(isinstance(cells, pa.ChunkedArray) for cells in table.dense.values())
    return read_labels(table, columns, has_words and hold_tags(table, columns), known)


def single_column(y: Any, n_labels: int = 0) -> pd.Series | None:
    """Give `y` as one cell for each row, or None if it has a column for each label."""
    if isinstance(y, list | tuple) and not _is_matrix(y):
        return pd.Series(list(y), name="y", dtype=object).infer_objects()
    if isinstance(y, pd.Series):
        return y.rename("y")
    frame = None if isinstance(y, list | tuple | np.ndarray) else as_frame(y)
    values: Any = frame if frame is not None else y if sparse.issparse(y) else np.asarray(y)
    if values.ndim == 2 and values.shape[1] != 1:
        return None
    cells = pd.DataFrame(values.toarray() if sparse.issparse(values) else values).iloc[:, 0]
    is_indicator = values.ndim == 2 and n_labels == 1 and is_numeric(cells)
    return None if is_indicator else cells.rename("y")


def _is_matrix(rows: Sequence[Any]) -> bool:
    are_lists = all(isinstance(row, list | tuple | np.ndarray) for row in rows)
    return are_lists and len(set(map(len, rows))) == 1 and np.asarray(rows).dtype.kind in "biuf"


def hold_tags(table: Table, columns: Sequence[str]) -> bool:
    """Tell whether several columns each hold a tag, as `tag1` and `tag2` do."""
    if len(columns) < 2 or holds_indicators(table.column(columns[0])):
        return False
    rows = spread_sample(pd.Series(range(len(table))))
    samples = [as_text(table.column(name).iloc[rows]) for name in columns[:_SAMPLE_COLUMNS]]
    cells = pd.concat(samples, axis=1)
    filled = cells.stack().dropna()
    truth = truth_values(filled)
    if filled.empty or truth.isin(_INDICATOR_VALUES).mean() > _MOST_INDICATOR_CELLS:
        return False
    repeats_a_cell = cells.nunique(axis=1) < cells.count(axis=1)
    are_numbered = len({re.sub(r"\d+", "", name) for name in columns}) == 1
    are_words = np.isinf(truth).mean() > 0.5
    are_codes = are_numbered and len(filled) < cells.size
    return bool(repeats_a_cell.mean() < _MOST_ROWS_WITH_REPEATS and (are_words or are_codes))


def holds_indicators(values: pd.Series) -> bool:
    """Tell from its first cells whether a column says yes or no."""
    return bool(truth_values(values.iloc[:_SAMPLE_ROWS]).isin(_INDICATOR_VALUES).all())


def _read_indicators(table: Table, columns: list[str]) -> Labels:
    limits.require_count(len(columns), limits.MAX_LABELS, "labels")
    if table.matrix is not None and not any(name in table.dense for name in columns):
        matrix = table.matrix[:, [table.sparse_positions[name] for name in columns]]
        if (matrix.data == 1).all():
            return Labels(columns, as_label_matrix(matrix), columns=tuple(columns))

    def read_block(block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Give the rows and labels of the true cells, and those of the unknown cells."""
        codes, values = block.distinct
        truth, labels = truth_values(values).to_numpy()[codes], np.array(block.positions)
        absent = np.where((truth == 0).any(axis=1, keepdims=True), 0, -1)
        is_wrong = (truth != 1) & (truth != absent) & ~np.isnan(truth)
        for at in np.flatnonzero(is_wrong.any(axis=1)):
            name = columns[labels[at]]
            refuse_cells(name, table.column(name), is_wrong[at], _NO_INDICATOR)
        (true, true_rows), (unknown, unknown_rows) = (
            np.nonzero(truth == 1),
            np.nonzero(np.isnan(truth)),
        )
        return np.array([true_rows, labels[true]]), np.array([unknown_rows, labels[unknown]])

    def as_matrix(parts: Sequence[np.ndarray]) -> sparse.csr_array:
        cells = np.hstack(parts, dtype=np.int32)
        ones = np.ones(cells.shape[1], np.int8)
        return sparse.csr_array((ones, tuple(cells)), shape=(len(table), len(columns)))

    blocks = map_blocks(read_block, list(map(table.cells, columns)))
    true, unknown = map(as_matrix, zip(*blocks, strict=True))
    return Labels(columns, true, unknown if unknown.nnz else None, columns=tuple(columns))


def _read_tags(
    table: Table,
    columns: list[str],
    known: Sequence[str],
    separator: str | None,
    earlier: Schema | None,
) -> Labels:
    cells = [table.column(name) for name in columns]
    for name, values in zip(columns, cells, strict=True):
        if values.dtype.kind in "Mm":
            raise InputError(f"Column {name!r} holds dates, not labels. Change --labels.")
        if values.dtype.kind == "O":
            refuse_cells(name, values, as_text(values, marks=()) == "?", _UNKNOWN)
    if len(columns) > 1:
        rows = pd.concat(map(as_text, cells), axis=1).to_numpy(dtype=object)
        cells[0] = pd.Series(list(rows), index=table.index, name=columns[0], dtype=object)
    tags = read_tags(cells[0], known, separator, earlier)
    counts = tags.matrix.sum(axis=1)
    words = set(map(name_key, tags.names))
    if words and words <= {"0", "1", "-1", "+1", *TRUTH_WORDS} and counts.max() <= 1:
        refuse_cells(columns[0], cells[0], counts == 0, _UNKNOWN)
    return replace(tags, columns=tuple(columns))


def _refuse_non_labels(column: str, tags: Labels, decimal: str | None, is_vouched: bool) -> None:
    names, counts = pd.Series(tags.names, dtype="str"), tags.matrix.sum(axis=1)
    distinct, uses, rows = len(names), tags.matrix.nnz, len(counts)
    remedy = "Point --labels at a column of tags or classes, or at several 0/1 columns."
    if distinct and not is_vouched and _are_measurements(names, counts, tags.separator, decimal):
        problem = "holds measurements, not labels"
        remedy += " If these are codes, give --separator '|'."
    elif distinct > _UNIQUE_SHARE * uses > _FEWEST_USES or (
        uses <= rows and distinct > max(_MANY_VALUES, uses / 2)
    ):
        problem = f"has {distinct:,} different values in {rows:,} rows, so it is not a label"
        remedy += " If its cells hold several tags, say what is between them with --separator."
    elif distinct and uses > _NEARLY_EVERY_ROW * distinct * rows:
        problem = f"gives (nearly) every row {listed(tags.names)}, so there is nothing to learn"
    else:
        return
    raise InputError(f"Column {column} {problem}.\n{remedy}")


def _are_measurements(
    names: pd.Series, counts: np.ndarray, separator: str | None, decimal: str | None
) -> bool:
    """Tell whether the labels look like measurements. Codes such as 401.0 recur or share cells."""
    if not looks_numeric(names).all():
        return False
    if decimal == separator == ",":  # With a decimal comma, the number 1,5 looks like two tags.
        return bool(
            counts.max() == 2 and (counts == 2).sum() > _DECIMAL_PAIRS * np.count_nonzero(counts)
        )
    hardly_recur = len(names) > counts.sum() / 2 or (
        counts.max() == 1 and len(names) > _MANY_VALUES
    )
    return bool(names.str.contains(".", regex=False).any() and hardly_recur)
