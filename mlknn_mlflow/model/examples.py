"""The arguments of `fit`, in any of their forms, as checked and converted training examples."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.pretrained.weights import with_encoders
from mlknn_mlflow.model.fitting import Examples
from mlknn_mlflow.neighbors.groups import group_codes
from mlknn_mlflow.schema import Column, Schema, infer_column
from mlknn_mlflow.schema.cells import SEQUENCES
from mlknn_mlflow.schema.frames import as_frame, in_order_of
from mlknn_mlflow.schema.matching import header_of, positional_names
from mlknn_mlflow.schema.nested import all_but, flat_frame
from mlknn_mlflow.schema.pictures import names_pictures
from mlknn_mlflow.schema.rows import Matrix, Rows, as_rows, convert_rows
from mlknn_mlflow.schema.separators import parts_are_tags, split
from mlknn_mlflow.schema.tags import Tags, as_labels, read_tags, tag_cells

_logger = logging.getLogger(__name__)

_MOST_GROWTH = 4
"""The weighted table has at most this many times the rows."""
_NEGLIGIBLE = 1e-3
"""Rows below this share of the mean weight hold at most this share of the total weight."""


class Target(NamedTuple):
    labels: sparse.csr_array
    label_names: tuple[str, ...]
    classes: np.ndarray | None
    """The values of a one-dimensional y, whose one-hot form is `labels`; or its tags."""
    multiclass: bool = False


def read_examples(
    X: Any, y: Any, schema: Schema | None, groups: Any, sample_weight: Any, model_name: str
) -> tuple[Examples, np.ndarray | None]:
    """Also return the values of `classes_`, or None if the labels only have numbers."""
    target = read_target(in_order_of(X, y), model_name)
    X = X if isinstance(X, Rows) else as_rows(X, min_rows=1)
    labels, classes = target.labels, target.classes
    n_rows, n_labels = labels.shape
    if schema and len(schema.label_names) != n_labels:
        raise InputError(f"y has {n_labels} labels, but the schema has {len(schema.label_names)}.")
    if schema and classes is None:
        classes = _typed(schema.label_names)
    schema = with_encoders(schema or infer_schema(X, target))
    rows = convert_rows(X, schema)
    if len(rows) != n_rows:
        raise InputError(f"X has {len(rows)} rows, but y has {n_rows}.")
    if n_rows < 2:
        raise InputError(f"Fitting needs at least 2 rows, and there is {n_rows} sample.")
    groups = group_codes(groups, n_rows)
    if sample_weight is None:
        return Examples(rows, labels, schema, groups), classes
    origins = repeated_rows(sample_weight, n_rows)
    groups = group_codes(origins if groups is None else groups[origins], len(origins))
    return Examples(rows.take(origins), labels[origins], schema, groups, origins), classes


def _typed(names: Sequence[str]) -> np.ndarray:
    """A schema holds names as text, but callers compare whole numbers and booleans as such."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array(names).astype(np.int64)
    if set(names) == {"False", "True"}:
        return np.array(names) == "True"
    return np.array(names)


def infer_schema(X: pd.DataFrame | Matrix, target: Target) -> Schema:
    header = header_of(X.columns) if isinstance(X, pd.DataFrame) else None
    if header:
        X = flat_frame(X, all_but(()))
        header = header_of(X.columns)
    names = header or positional_names(X.shape[1])
    if isinstance(X, pd.DataFrame):
        columns = [
            infer_column(name, values) for name, (_, values) in zip(names, X.items(), strict=True)
        ]
    else:
        columns = [Column(name) for name in names]
    for column, (_, values) in zip(
        columns, X.items() if isinstance(X, pd.DataFrame) else (), strict=False
    ):
        if column.kind != "image" and names_pictures(values):
            _logger.warning(
                "%r names pictures, but none is found from %s.", column.name, Path.cwd()
            )
    return Schema(tuple(columns), target.label_names, bool(header), target.multiclass)


def read_target(y: Any, reader: str) -> Target:
    """Take a 0/1 matrix as labels, lists or cells such as a|b as tags, and a vector as classes."""
    if y is None:
        raise InputError(f"{reader} requires y to be passed, but the target y is None.")
    if (tagged := _tag_target(y)) is not None:
        return tagged
    if hasattr(y, "column_names"):  # an Arrow table
        y = as_frame(y)
    values = y if sparse.issparse(y) and y.shape[-1] > 1 else _dense(y)
    if values.ndim == 2 and values.shape[1] != 1:
        names = y.columns if isinstance(y, pd.DataFrame) else range(values.shape[1])
        return Target(_indicators(values, list(names)), tuple(map(str, names)), None)
    values = column_or_1d(check_array(values, ensure_2d=False, dtype=None), warn=True)
    check_classification_targets(values)
    classes, codes = np.unique(values, return_inverse=True)
    one_hot = sparse.csr_array((np.ones(len(codes), np.int8), codes, np.arange(len(codes) + 1)))
    return Target(one_hot, tuple(map(str, classes)), classes, multiclass=True)


def _tag_target(y: Any) -> Target | None:
    """None where scikit-learn has a meaning for y: a matrix of numbers, or a vector of classes."""
    if (cells := tag_cells(y)) is None:
        return None
    tags = read_tags(cells)
    has_lists = any(isinstance(cell, (*SEQUENCES, dict)) for cell in cells)
    if not has_lists and not _names_several(cells, tags):
        return None
    return Target(tags.matrix, tuple(tags.names), np.array(tags.names))


def _names_several(cells: pd.Series, tags: Tags) -> bool:
    """The class "Food, Drink" stays one, unless its parts behave like tags."""
    if tags.matrix.sum(axis=1).max(initial=0) < 2:
        return False
    return tags.separator != "," or parts_are_tags([split(str(cell), ",") for cell in set(cells)])


def _dense(y: Any) -> np.ndarray:
    return y.toarray() if sparse.issparse(y) else np.asarray(y)


def _indicators(values: Any, names: list[Any]) -> sparse.csr_array:
    if sparse.issparse(values):
        cells = sparse.csr_array(values).tocoo()
        wrong = np.column_stack(cells.coords)[~np.isin(cells.data, (0, 1))]
    else:
        wrong = np.argwhere(~np.isin(values, (0, 1)))
    if len(wrong):
        row, label = wrong[0]
        value = (values.tocsr() if sparse.issparse(values) else values)[row, label]
        raise InputError(
            f"y must hold only 0 and 1, but label {names[label]!r} is {value} in row "
            f"{row + 1}. Give each label a 0/1 column, or pass one vector of classes."
        )
    return as_labels(values)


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
