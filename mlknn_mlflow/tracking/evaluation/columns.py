"""Convert targets and predictions from any supported form to one column for each label."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.tags import read_tags
from mlknn_mlflow.schema.matching import name_key

_logger = logging.getLogger(__name__)


class LabelColumns(NamedTuple):
    values: np.ndarray
    names: list[str] | None = None
    """The label names, or None if the columns are matched by position."""

    @property
    def are_indicators(self) -> bool:
        return bool(np.isin(self.values, (0, 1)).all())

    def under(self, names: Sequence[str], absent: float = 0) -> np.ndarray:
        column_of = {name: column for column, name in enumerate(self.names or ())}
        padded = np.pad(self.values, ((0, 0), (0, 1)), constant_values=absent)
        return padded[:, [column_of.get(name, -1) for name in names]]


def read_columns(given: Any, known: Sequence[str]) -> LabelColumns:
    """Read a matrix, one column for each label, or rows of numbers, names or scores by name."""
    if sparse.issparse(given):
        return LabelColumns(given.toarray())
    if isinstance(given, pd.DataFrame):
        return (
            read_columns(given.iloc[:, 0], known) if given.shape[1] == 1 else _frame(given, known)
        )
    if isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype.kind in "bf":
        return LabelColumns(given)
    rows = list(given)
    if rows and all(isinstance(row, dict) for row in rows):
        frame = pd.DataFrame(rows)
        return LabelColumns(
            frame.fillna(min(frame.min().min(), 0)).to_numpy(float), list(map(str, frame))
        )
    if (matrix := _matrix(rows)) is not None:
        return LabelColumns(matrix)
    tags = read_tags(pd.Series(rows, dtype=object), known)
    return LabelColumns(tags.matrix.toarray(), tags.names)


def name_columns(parts: Sequence[LabelColumns], known: Sequence[str]) -> list[LabelColumns]:
    """Give names to the parts whose columns are matched by position."""
    widths = {part.values.shape[1] for part in parts if part.names is None}
    if not widths:
        return list(parts)
    order = list(known) or _likely_order([part for part in parts if part.names], max(widths))
    if widths != {len(order)}:
        raise InputError(
            f"There are {len(order):,} labels, but targets or predictions have "
            f"{min(widths - {len(order)}):,} columns. Give each label one column, and list them "
            "in order as evaluator_config={'label_names': [...]}."
        )
    return [LabelColumns(part.values, order) if part.names is None else part for part in parts]


def _likely_order(named: Sequence[LabelColumns], width: int) -> list[str]:
    names = list(dict.fromkeys(name for part in named for name in part.names or ()))
    positions = [str(position) for position in range(width)]
    if set(names) <= set(positions):
        return positions
    if all(isinstance(part, _Table) for part in named):
        return names
    _logger.warning(
        "Columns are taken to be the labels in sorted order, as MultiLabelBinarizer has them. "
        "If they are not, pass evaluator_config={'label_names': [...]}."
    )
    return sorted(names)


class _Table(LabelColumns):
    """Named columns, in the order that the user gave them."""


def _frame(frame: pd.DataFrame, known: Sequence[str]) -> LabelColumns:
    """Read a DataFrame. Columns whose names match no label, such as `p0`, are taken by position."""
    try:
        values = frame.to_numpy(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The model gives the columns {list(frame)[:8]}. Name the one that holds the labels "
            "with predictions=."
        ) from error
    spelling = {name_key(name): name for name in known}
    names = [spelling.get(name_key(str(name)), str(name)) for name in frame]
    named = set(names) & set(known) if known else all(isinstance(name, str) for name in frame)
    return _Table(values, names) if named else LabelColumns(values)


def _matrix(rows: list[Any]) -> np.ndarray | None:
    """Read rows of numbers. Whole numbers other than 0 and 1 are label numbers and not scores."""
    try:
        matrix = np.array(rows)
    except ValueError:  # The rows have different lengths.
        return None
    if matrix.ndim != 2 or matrix.shape[1] < 2 or matrix.dtype.kind not in "biuf":
        return None
    return matrix if matrix.dtype.kind == "f" or np.isin(matrix, (0, 1)).all() else None
