"""A model's state on disk: one JSON file and one archive of plain arrays, never a pickle."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MLkNNClassifier, MultiLabelClassifier

FORMAT_VERSION = 1
_STATE_FILE = "model.json"
_ARRAYS_FILE = "arrays.npz"


def write_model(model: MultiLabelClassifier, folder: Path) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if sparse.issparse(value):
            return {"$csr": [value.data, value.indices, value.indptr], "shape": value.shape}
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A model cannot store a {type(value).__name__}.")
        arrays[str(len(arrays))] = value
        return {"$array": str(len(arrays) - 1)}

    state = {"format_version": FORMAT_VERSION, "learner": "mlknn", **model.export_state()}
    text = json.dumps(state, default=set_aside)
    folder.mkdir()
    (folder / _STATE_FILE).write_text(text, encoding="utf-8")
    np.savez(folder / _ARRAYS_FILE, allow_pickle=False, **arrays)


def read_model(folder: Path) -> MultiLabelClassifier:
    try:
        text = (folder / _STATE_FILE).read_text(encoding="utf-8")
        version = json.loads(text)["format_version"]
        if version == FORMAT_VERSION:
            with (folder / _ARRAYS_FILE).open("rb") as file, np.load(file) as arrays:
                state = json.loads(text, object_hook=lambda node: _restore(node, arrays))
            return MLkNNClassifier.from_state(state)
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The model in {folder} is damaged ({error}). Copy or log it again."
        ) from error
    raise InputError(
        f"The model in {folder} has format {version}, and this release reads format "
        f"{FORMAT_VERSION}. Upgrade mlknn-mlflow."
    )


def _restore(node: dict[str, Any], arrays: Any) -> Any:
    if "$array" in node:
        return arrays[node["$array"]]
    if "$csr" in node:
        matrix = sparse.csr_matrix(tuple(node["$csr"]), shape=node["shape"])
        matrix.check_format()  # compiled kernels trust these indices
        return matrix
    return node
