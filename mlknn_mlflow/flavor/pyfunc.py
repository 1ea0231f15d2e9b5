"""The model behind MLflow's generic interface and its HTTP endpoint."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.embeddings import network_of
from mlknn_mlflow.features.pretrained import weights_in
from mlknn_mlflow.flavor.answers import answer
from mlknn_mlflow.flavor.payloads import as_table
from mlknn_mlflow.flavor.request_bodies import read_bodies_first
from mlknn_mlflow.flavor.storage import allows_explain, read_model
from mlknn_mlflow.model import MultiLabelClassifier

MAX_ROWS = 100_000


class ServedModel:
    def __init__(self, model: MultiLabelClassifier, allow_explain: bool) -> None:
        self._model, self._allow_explain = model, allow_explain
        for weights in weights_in(model.schema_):
            network_of(weights)
        # Predicting one empty row compiles the kernels, so that the first caller does not wait.
        with suppress(ValueError):  # A user's pipeline may refuse missing values.
            answer(model, np.full((1, len(model.schema_.features)), np.nan))

    def get_raw_model(self) -> MultiLabelClassifier:
        return self._model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return self._answer(as_table(model_input, self._model.schema_), params or {})
        # The client sees the message only if the error is one of MLflow's types.
        except InputError as error:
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
        return answer(
            self._model, X, top_k, threshold, explain, bool(params.get("details"))
        ).as_lists()


def _load_pyfunc(data_path: str) -> ServedModel:
    read_bodies_first()
    return ServedModel(read_model(Path(data_path)), allows_explain(Path(data_path)))
