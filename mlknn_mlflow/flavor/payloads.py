"""Convert each form in which MLflow passes a request's rows to a DataFrame or a matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Column, Schema, convert, match_features
from mlknn_mlflow.schema.conversion import in_schema_order
from mlknn_mlflow.schema.frames import as_frame, flat_record, leading_to
from mlknn_mlflow.schema.pictures import to_pictures


def as_table(payload: Any, schema: Schema) -> Any:
    if sparse.issparse(payload):
        return payload
    if isinstance(payload, dict):
        payload = _from_columns(payload, schema)
    elif are_records(payload):
        payload = pd.DataFrame(record_cells(payload, schema), columns=schema.feature_names)
    elif not isinstance(payload, list | np.ndarray) and (frame := as_frame(payload)) is not None:
        payload = _from_frame(frame, schema)
    else:
        payload = _from_positions(payload, schema)
    return _with_pictures(payload, schema) if len(payload) else np.empty((0, len(schema.features)))


def _with_pictures(table: Any, schema: Schema) -> Any:
    """Decode the pictures of a request, so that its text is never opened as a path."""
    if not any(column.kind == "image" for column in schema.features):
        return table
    frame = in_schema_order(pd.DataFrame(table), schema, "the model")
    columns = {
        column.name: to_pictures(column, values, folder=None) if column.kind == "image" else values
        for column, (_, values) in zip(schema.features, frame.items(), strict=True)
    }
    return pd.DataFrame(columns)


def are_records(payload: Any) -> bool:
    return isinstance(payload, list) and all(isinstance(row, dict) for row in payload)


def record_cells(records: Sequence[dict[Any, Any]], schema: Schema) -> list[list[Any]]:
    """Match each record to the schema separately, so that a missing key is always noticed."""
    opens = leading_to(schema.feature_names)
    keys_for: dict[tuple[str, ...], list[str]] = {}
    rows = []
    for number, record in enumerate(records, start=1):
        record = flat_record(record, opens)
        names = tuple(record)
        if names not in keys_for:
            try:
                keys_for[names] = _feature_keys(names, schema, next(iter(keys_for), None))
            except InputError as error:
                raise InputError(f"Row {number}: {error}\nSend null for a missing value.") from None
        rows.append([_plain(record[key]) for key in keys_for[names]])
    return rows


def _feature_keys(
    names: tuple[str, ...], schema: Schema, first: tuple[str, ...] | None
) -> list[str]:
    if not schema.named and first and set(first) == set(names):
        # This model reads columns by position, and the first record sets their order.
        names = first
    return [names[position] for position in match_features(names, len(names), schema)]


def _plain(value: Any) -> Any:
    """Unwrap a value. MLflow wraps even single JSON values in arrays."""
    if isinstance(value, np.ndarray | pd.Series):
        value = value.tolist()
    return [_plain(cell) for cell in value] if isinstance(value, list) else value


def _from_frame(frame: pd.DataFrame, schema: Schema) -> Any:
    """Read a DataFrame. Spark names a UDF's arguments "0", "1", …, or passes a row as one array."""
    names = frame.columns.tolist()
    if frame.empty or names[0] != "0" or "0" in schema.feature_names:
        return frame
    if len(names) == 1 < len(schema.features) and frame["0"].dtype == object:
        vectors = Column("0", "vector", size=len(schema.features))
        missing = np.full(len(schema.features), np.nan)
        return np.array([missing if row is None else row for row in convert(vectors, frame["0"])])
    is_numbered = names == [str(place) for place in range(len(names))]
    return frame.set_axis(range(len(names)), axis=1) if is_numbered else frame


def _from_columns(payload: dict[str, Any], schema: Schema) -> pd.DataFrame:
    given = {name: _plain(values) for name, values in payload.items()}
    given = flat_record(given, leading_to(schema.feature_names))
    names = list(given)
    columns = {}
    for column, at in zip(schema.features, match_features(names, len(names), schema), strict=True):
        cells = given[names[at]]
        one_cell = not isinstance(cells, list) or (
            column.kind == "vector" and any(isinstance(cell, int | float) for cell in cells[:1])
        )
        columns[column.name] = [cells] if one_cell else cells
    if len({len(cells) for cells in columns.values()}) > 1:
        raise InputError("The columns differ in length. Give each one value per row.")
    return pd.DataFrame(columns)


def _from_positions(payload: Any, schema: Schema) -> Any:
    cells = payload if isinstance(payload, np.ndarray) else np.array(payload, dtype=object)
    one_feature = len(schema.features) == 1
    if cells.size and one_feature and schema.features[0].kind == "vector":
        return pd.DataFrame({0: list(cells.reshape(-1, np.atleast_1d(cells).shape[-1]))})
    if cells.ndim < 2:  # This is one column if the model has only one, and otherwise it is one row.
        cells = cells.reshape((-1, 1) if one_feature or not cells.size else (1, -1))
    if cells.ndim > 2:
        raise InputError(f"Send a list of rows, not an array of shape {cells.shape}.")
    return cells if cells.dtype.kind in "biuf" and cells.shape[1] else pd.DataFrame(cells)
