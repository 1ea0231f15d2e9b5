"""Describe a search's data as MLflow dataset inputs, with digests of their content."""

import hashlib
import json
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from mlflow.entities import Dataset as MlflowDataset
from mlflow.entities import DatasetInput, InputTag
from scipy import sparse

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.features.pretrained import weights_in

_BLOCK_CELLS = 4_000_000


def content_digest(X: Any, labels: sparse.csr_array) -> str:
    if sparse.issparse(X):
        parts = [X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data]
    elif isinstance(X, pd.DataFrame):
        parts = [_hash_column(values) for _, values in X.items()]
    else:
        parts = [X]
    digest = hashlib.sha256(repr((X.shape, labels.shape)).encode())
    # The labels are hashed as a dense matrix, to match the digests of stored searches.
    step = max(_BLOCK_CELLS // labels.shape[1], 1)
    blocks = (labels[at : at + step].toarray() for at in range(0, labels.shape[0], step))
    for part in chain(parts, blocks):
        digest.update(np.ascontiguousarray(part).ravel().data)
    return digest.hexdigest()[:16]


def _hash_column(values: pd.Series) -> np.ndarray:
    if values.dtype == object:  # These are vectors or pictures.
        values = values.map(
            lambda cell: cell.tobytes() if isinstance(cell, np.ndarray) else str(cell),
            na_action="ignore",
        )
    return pd.util.hash_pandas_object(values, index=False).to_numpy()


def dataset_inputs(data: Dataset) -> list[DatasetInput]:
    inputs = []
    for context, X, Y in (
        ("training", data.X, data.labels),
        ("testing", data.X_test, data.test_labels),
    ):
        if not Y.shape[0]:
            continue
        profile = {"num_rows": Y.shape[0], "num_features": X.shape[1], "num_labels": Y.shape[1]}
        dataset = MlflowDataset(
            data.name,
            content_digest(X, Y),
            source_type="local",
            source=json.dumps({"uri": data.source}),
            profile=json.dumps(profile),
        )
        inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
    return inputs


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def columns_digest(feature_names: list[str], label_names: list[str]) -> str:
    return _digest((feature_names, label_names))


def data_identity(data: Dataset) -> dict[str, str]:
    """Return digests of everything about the data that a score depends on."""
    return {
        "training rows": content_digest(data.X, data.labels),
        "test rows": content_digest(data.X_test, data.test_labels),
        "columns": columns_digest(data.feature_names, data.label_names),
        "groups": _digest(None if data.groups is None else data.groups.tolist()),
        "times": _digest(None if data.times is None else data.times.tolist()),
        "encoders": _digest(sorted(weights.digest for weights in weights_in(data.schema))),
    }
