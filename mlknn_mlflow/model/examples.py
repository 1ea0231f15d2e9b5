"""The arguments of `fit`, in any of their forms, as checked and converted training examples."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.pretrained import with_encoders
from mlknn_mlflow.inspection.kinds import infer_columns, names_pictures
from mlknn_mlflow.inspection.labels import given_labels, single_column
from mlknn_mlflow.inspection.tags import parts_are_tags, split
from mlknn_mlflow.model.fitting import Examples
from mlknn_mlflow.neighbors.groups import group_codes
from mlknn_mlflow.schema import Column, Schema
from mlknn_mlflow.schema.cells import SEQUENCES
from mlknn_mlflow.schema.conversion import as_rows, convert_rows
from mlknn_mlflow.schema.frames import all_but, flat_frame, in_order_of
from mlknn_mlflow.schema.labels import Labels
from mlknn_mlflow.schema.matching import header_of, positional_names
from mlknn_mlflow.schema.rows import Matrix, Rows
from mlknn_mlflow.schema.table import Table

_logger = logging.getLogger(__name__)

_MOST_GROWTH = 4
"""The weighted table has at most this many times the rows."""
_NEGLIGIBLE = 1e-3
"""Rows below this share of the mean weight hold at most this share of the total weight."""


def read_examples(
    X: Any, y: Any, schema: Schema | None, groups: Any, sample_weight: Any, model_name: str
) -> tuple[Examples, np.ndarray | None]:
    """Check and convert the arguments of `fit`.

    Also return the values of `classes_`, or None if the labels only have numbers.
    """
    labels, classes = _read_target(in_order_of(X, y), schema, model_name)
    X = X if isinstance(X, Rows) else as_rows(X, min_rows=1)
    n_rows, n_labels = labels.matrix.shape
    if schema and len(schema.label_names) != n_labels:
        raise InputError(f"y has {n_labels} labels, but the schema has {len(schema.label_names)}.")
    schema = with_encoders(schema or _infer_schema(X, labels))
    rows = convert_rows(X, schema)
    if len(rows) != n_rows:
        raise InputError(f"X has {len(rows)} rows, but y has {n_rows}.")
    if n_rows < 2:
        raise InputError(f"Fitting needs at least 2 rows, and there is {n_rows} sample.")
    groups = group_codes(groups, n_rows)
    if sample_weight is None:
        return Examples(rows, labels.matrix, schema, groups), classes
    origins = repeated_rows(sample_weight, n_rows)
    groups = group_codes(origins if groups is None else groups[origins], len(origins))
    return Examples(rows.take(origins), labels.matrix[origins], schema, groups, origins), classes


def _typed(names: Sequence[str]) -> np.ndarray:
    """Convert label names back to whole numbers or booleans where possible.

    A schema holds names as text, but callers compare whole numbers and booleans as such.
    """
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array(names).astype(np.int64)
    if set(names) == {"False", "True"}:
        return np.array(names) == "True"
    return np.array(names)


def _infer_schema(X: pd.DataFrame | Matrix, labels: Labels) -> Schema:
    """Every column is a feature, since the caller has chosen them."""
    header = header_of(X.columns) if isinstance(X, pd.DataFrame) else None
    if header:
        X = flat_frame(X, all_but(()))
        header = header_of(X.columns)
    names = header or positional_names(X.shape[1])
    columns = [Column(name) for name in names]
    if isinstance(X, pd.DataFrame) and len(X):
        table = Table.of(X.set_axis(names, axis=1))
        columns = infer_columns(table, names, {})
        for column in columns:
            if column.kind in ("text", "category") and names_pictures(table.column(column.name)):
                message = "%r names pictures, but none is found from %s."
                _logger.warning(message, column.name, Path.cwd())
    names_of_labels = tuple(labels.names)
    return Schema(
        tuple(columns), names_of_labels, bool(header), labels.multiclass, separator=labels.separator
    )


def _read_target(
    y: Any, schema: Schema | None, model_name: str
) -> tuple[Labels, np.ndarray | None]:
    """Read a 0/1 matrix as labels, lists or cells such as a|b as tags, and a vector as classes."""
    if y is None:
        raise InputError(f"{model_name} requires y to be passed, but the target y is None.")
    if schema:
        return given_labels(y, schema.label_names), _typed(schema.label_names)
    cells = single_column(y)
    if cells is None:
        return given_labels(y), None
    if cells.dtype.kind == "O" and _are_tags(cells, tags := given_labels(cells)):
        # Lists are not classes, even if each of them happens to hold one tag.
        return replace(tags, exclusive_groups=()), np.array(tags.names)
    # From here on, the values keep their type, and the errors are those of scikit-learn.
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    values = column_or_1d(check_array(values, ensure_2d=False, dtype=None), warn=True)
    check_classification_targets(values)
    classes, codes = np.unique(values, return_inverse=True)
    one_hot = sparse.csr_array((np.ones(len(codes), np.int8), codes, np.arange(len(codes) + 1)))
    return Labels.of_tags(list(map(str, classes)), one_hot), classes


def _are_tags(cells: pd.Series, tags: Labels) -> bool:
    """Tell whether the cells hold tags and not classes.

    The class "Food, Drink" stays one class, unless its parts behave like tags.
    """
    if any(isinstance(cell, (*SEQUENCES, dict)) for cell in cells):
        return True
    if tags.matrix.sum(axis=1).max(initial=0) < 2:
        return False
    return tags.separator != "," or parts_are_tags([split(str(cell), ",") for cell in set(cells)])


def repeated_rows(sample_weight: Any, n_rows: int) -> np.ndarray:
    """List each row's position as often as its weight says.

    Small whole weights are taken as they are. Other weights are scaled so that the lightest row
    counts once, as far as the limit on growth allows. Fractions are carried forward to the next
    row, so that of ten rows with a tenth each, one is kept.
    """
    weights = np.asarray(sample_weight)
    if weights.shape != (n_rows,) or weights.dtype.kind not in "biuf":
        raise InputError(f"sample_weight must hold one number for each of the {n_rows:,} rows.")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("sample_weight must be finite and not negative, and not all zero.")
    weights = np.where(weights < _NEGLIGIBLE * weights.mean(), 0.0, weights)
    if (weights % 1).any() or weights.sum() > _MOST_GROWTH * n_rows:
        positive = weights[weights > 0]
        weights = weights / max(positive.min(), positive.mean() / _MOST_GROWTH)
    copies = np.diff(np.floor(weights.cumsum() + 0.5), prepend=0).astype(int)
    return np.repeat(np.arange(n_rows), copies)
