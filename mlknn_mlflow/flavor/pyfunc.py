"""The model behind MLflow's generic interface and its HTTP endpoint."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.flavor.answers import answer
from mlknn_mlflow.flavor.storage import allows_explain, read_model
from mlknn_mlflow.schema import Column, Schema, convert

MAX_ROWS = 100_000


class ServedModel:
    def __init__(self, model: MultiLabelClassifier, allow_explain: bool) -> None:
        self._model, self._allow_explain = model, allow_explain
        # A row of gaps compiles the kernels, so that the first caller does not wait for it.
        with suppress(ValueError):  # a user's pipeline may refuse gaps
            answer(model, np.full((1, len(model.schema_.features)), np.nan))

    def get_raw_model(self) -> MultiLabelClassifier:
        return self._model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self._answer(as_table(model_input, self._model.schema_), params or {})
        except InputError as error:  # the client sees only the text of MLflow's own errors
            raise MlflowException.invalid_parameter_value(str(error)) from error

    def _answer(self, X: Any, params: dict[str, Any]) -> pd.DataFrame:
        if X.shape[0] > MAX_ROWS:
            raise InputError(
                f"A request holds at most {MAX_ROWS:,} rows, and this one has {X.shape[0]:,}. "
                "Send it in parts, or use `mlknn predict`."
            )
        explain = bool(params.get("explain"))
        if explain and not self._allow_explain:
            raise InputError("This model was not logged with allow_explain=True.")
        top_k, threshold = params.get("top_k"), params.get("threshold")
        return answer(self._model, X, top_k, threshold, explain).as_lists()


def _load_pyfunc(data_path: str) -> ServedModel:
    return ServedModel(read_model(Path(data_path)), allows_explain(Path(data_path)))


def as_table(payload: Any, schema: Schema) -> Any:
    """Turn each form that MLflow hands over into a DataFrame or a matrix."""
    if sparse.issparse(payload):
        return payload
    if isinstance(payload, dict):
        payload = _from_columns(payload, schema)
    elif isinstance(payload, list) and all(isinstance(row, dict) for row in payload):
        payload = pd.DataFrame([{name: _plain(row[name]) for name in row} for row in payload])
    elif isinstance(payload, pd.DataFrame):
        payload = _from_frame(payload, schema)
    else:
        payload = _from_positions(payload, schema)
    return payload if len(payload) else np.empty((0, len(schema.features)))


def _plain(value: Any) -> Any:
    """MLflow wraps even single JSON values in arrays."""
    if isinstance(value, np.ndarray | pd.Series):
        value = value.tolist()
    return [_plain(cell) for cell in value] if isinstance(value, list) else value


def _from_frame(frame: pd.DataFrame, schema: Schema) -> Any:
    """Spark calls a UDF's arguments "0", "1", …, and may hold a whole row in one array."""
    names = frame.columns.tolist()
    if frame.empty or names[0] != "0" or "0" in schema.feature_names:
        return frame
    if len(names) == 1 < len(schema.features) and frame["0"].dtype == object:
        vectors = Column("0", "vector", size=len(schema.features))
        gaps = np.full(len(schema.features), np.nan)
        return np.array([gaps if row is None else row for row in convert(vectors, frame["0"])])
    is_numbered = names == [str(place) for place in range(len(names))]
    return frame.set_axis(range(len(names)), axis=1) if is_numbered else frame


def _from_columns(payload: dict[str, Any], schema: Schema) -> pd.DataFrame:
    vectors = {column.name for column in schema.features if column.kind == "vector"}
    columns = {}
    for name, values in payload.items():
        cells = _plain(values)
        one_cell = not isinstance(cells, list) or (
            name in vectors and any(isinstance(cell, int | float) for cell in cells[:1])
        )
        columns[name] = [cells] if one_cell else cells
    if len({len(cells) for cells in columns.values()}) > 1:
        raise InputError("The columns differ in length. Give each one value per row.")
    return pd.DataFrame(columns)


def _from_positions(payload: Any, schema: Schema) -> Any:
    cells = payload if isinstance(payload, np.ndarray) else np.array(payload, dtype=object)
    one_feature = len(schema.features) == 1
    if cells.size and one_feature and schema.features[0].kind == "vector":
        return pd.DataFrame({0: list(cells.reshape(-1, np.atleast_1d(cells).shape[-1]))})
    if cells.ndim < 2:  # one column of a model that has no other; otherwise one row
        cells = cells.reshape((-1, 1) if one_feature or not cells.size else (1, -1))
    if cells.ndim > 2:
        raise InputError(f"Send a list of rows, not an array of shape {cells.shape}.")
    return cells if cells.dtype.kind in "biuf" and cells.shape[1] else pd.DataFrame(cells)
