"""Writing a search's parent run and its child runs."""

import hashlib
import json
import math
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Dataset as MlflowDataset
from mlflow.entities import DatasetInput, InputTag, Metric, Param, Run
from scipy import sparse

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.tuning.search import Trial


def as_metrics(prefix: str, values: Mapping[str, float], step: int = 0) -> list[Metric]:
    """Undefined values are left out."""
    now = int(time.time() * 1000)
    return [
        Metric(f"{prefix}/{name}", value, now, step)
        for name, value in values.items()
        if not math.isnan(value)
    ]


def trial_metrics(trial: Trial, objective: str) -> list[Metric]:
    spread = {objective: trial.scores.spread[objective]}
    return as_metrics("cv", trial.scores.mean) + as_metrics("cv_std", spread)


def as_params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(name, str(value)) for name, value in values.items() if value is not None]


def content_digest(X: Any, Y: np.ndarray) -> str:
    if sparse.issparse(X):
        parts = [X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data]
    elif isinstance(X, pd.DataFrame):
        parts = [_hash_column(values) for _, values in X.items()]
    else:
        parts = [X]
    digest = hashlib.sha256(repr((X.shape, Y.shape)).encode())
    for part in (*parts, Y):
        digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()[:16]


def _hash_column(values: pd.Series) -> np.ndarray:
    if values.dtype == object:  # vectors
        values = values.map(np.ndarray.tobytes, na_action="ignore")
    return pd.util.hash_pandas_object(values, index=False).to_numpy()


def dataset_inputs(data: Dataset) -> list[DatasetInput]:
    inputs = []
    for context, X, Y in (("training", data.X, data.Y), ("testing", data.X_test, data.Y_test)):
        profile = {"num_rows": len(Y), "num_features": X.shape[1], "num_labels": Y.shape[1]}
        dataset = MlflowDataset(
            data.name,
            content_digest(X, Y),
            source_type="local",
            source=json.dumps({"uri": data.source}),
            profile=json.dumps(profile),
        )
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
    return inputs


class TrialLog:
    """Writes child runs on a thread of its own, while the next trial is computed."""

    def __init__(self, client: MlflowClient, parent: Run, objective: str) -> None:
        self._client, self._parent, self._objective = client, parent.info, objective
        self._writer = ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._writer:
            self._wait_until(pending=0)

    def add(self, trial: Trial) -> None:
        """Queue a trial. Raises the error of an earlier one that could not be written."""
        self._pending.append(self._writer.submit(self._write, trial, time.time()))
        self._wait_until(pending=4)

    def _wait_until(self, pending: int) -> None:
        while len(self._pending) > pending:
            self._pending.popleft().result()

    def _write(self, trial: Trial, ended: float) -> None:
        run_id = self._client.create_run(
            self._parent.experiment_id,
            start_time=int((ended - trial.scores.seconds) * 1000),
            tags={"mlflow.parentRunId": self._parent.run_id, "trial": str(trial.number)},
            run_name=trial.name,
        ).info.run_id
        self._client.log_batch(
            run_id, trial_metrics(trial, self._objective), as_params(trial.params), synchronous=True
        )
        self._client.set_terminated(run_id, end_time=int(ended * 1000))
