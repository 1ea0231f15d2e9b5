"""Store a model's state as one JSON file and one archive of plain arrays, never as a pickle."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import yaml
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.pretrained import weights_in
from mlknn_mlflow.flavor import FLAVOR_NAME, sklearn_objects
from mlknn_mlflow.flavor.environment import pinned
from mlknn_mlflow.flavor.migrations import migrate, with_todays_names
from mlknn_mlflow.flavor.pipelines import StoredPipeline
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.state import export_state, from_state
from mlknn_mlflow.schema import Schema

FORMAT_VERSION = 5
DATA = "data"
_STATE_FILE = "model.json"
_ARRAYS_FILE = "arrays.npz"
_ENCODERS = "encoders"


def write_model(
    model: MultiLabelClassifier | StoredPipeline, folder: Path, allow_explain: bool
) -> list[str]:
    """Write the model, and return the additional requirements that are needed to read it."""
    arrays: dict[str, Any] = {}
    fitted = (model[-1] if isinstance(model, StoredPipeline) else model).fitted_
    requirements = set(fitted.requirements())

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if sparse.issparse(value):
            return {"$csr": [value.data, value.indices, value.indptr], "shape": value.shape}
        if isinstance(value, np.ndarray):
            arrays[str(len(arrays))] = value
            return {"$array": str(len(arrays) - 1)}
        data, libraries = sklearn_objects.to_bytes(value)
        requirements.update(map(pinned, libraries))
        return {"$skops": np.frombuffer(data, np.uint8)}

    state = {"format_version": FORMAT_VERSION, "allow_explain": allow_explain, **_export(model)}
    plain = json.loads(json.dumps(state, default=set_aside))
    folder.mkdir()
    for weights in weights_in(fitted.schema):
        weights.store(folder / _ENCODERS)
    np.savez(folder / _ARRAYS_FILE, allow_pickle=False, **arrays)
    plain["sha256"] = checksum(plain, folder)
    (folder / _STATE_FILE).write_text(json.dumps(plain), encoding="utf-8")
    return sorted(requirements)


def read_folder(folder: Path, uri: str) -> MultiLabelClassifier:
    """Read the model from a complete MLflow model folder."""
    description = folder / "MLmodel"
    if not description.is_file():
        raise InputError(f"{uri} is not an MLflow model: it has no file MLmodel.")
    with _as_damage(folder):
        flavors = yaml.safe_load(description.read_bytes())["flavors"]
    if FLAVOR_NAME not in flavors:
        raise InputError(f"{uri} is not a model of the {FLAVOR_NAME} flavor.")
    return read_model(folder / DATA)


def read_model(folder: Path) -> MultiLabelClassifier:
    plain = _read_state(folder)
    with _as_damage(folder):
        if plain["sha256"] != checksum(plain, folder):
            raise ValueError("its files differ from those that were saved")
        with (folder / _ARRAYS_FILE).open("rb") as file, np.load(file) as arrays:
            restore = partial(_restore, arrays, plain["format_version"])
            state = json.loads(json.dumps(plain), object_hook=restore)
        migrate(state)
        for weights in weights_in(Schema.from_dict(state["schema"])):
            weights.restore(folder / _ENCODERS)
        model = from_state(state)
        # A pipeline takes the place of the classifier wherever a model is served or scored.
        if "pipeline" in state:
            return cast(MultiLabelClassifier, StoredPipeline.from_state(state["pipeline"], model))
    return model


def allows_explain(folder: Path) -> bool:
    """Tell whether the model's owner allows callers to see the nearest training rows."""
    return _read_state(folder).get("allow_explain") is True


def checksum(plain: dict[str, Any], folder: Path) -> str:
    """Hash the arrays' file and the parsed JSON, so that changed line endings do not matter."""
    with (folder / _ARRAYS_FILE).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps(plain | {"sha256": None}, sort_keys=True).encode())
    return digest.hexdigest()


def _export(model: MultiLabelClassifier | StoredPipeline) -> dict[str, Any]:
    if isinstance(model, StoredPipeline):
        return _export(model[-1]) | {"pipeline": model.export_state()}
    return export_state(model)


def _read_state(folder: Path) -> dict[str, Any]:
    with _as_damage(folder):
        plain = json.loads((folder / _STATE_FILE).read_text(encoding="utf-8"))
        version = plain["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"The model in {folder} has format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade mlknn-mlflow."
        )
    return plain


@contextmanager
def _as_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    # These are problems of this machine, and do not mean that the model is damaged.
    except ImportError, MemoryError:
        raise
    except Exception as error:  # Damaged content can cause any kind of error.
        raise InputError(
            f"The model in {folder} is damaged ({error}). Copy or log it again."
        ) from error


def _restore(arrays: Any, version: int, node: dict[str, Any]) -> Any:
    if "$array" in node:
        array = arrays[node["$array"]]
        if np.isnan(array).any():
            raise ValueError("an array holds NaN")
        return array
    if "$csr" in node:
        matrix = sparse.csr_matrix(tuple(node["$csr"]), shape=node["shape"])
        matrix.check_format()  # Compiled kernels do not check these indices.
        return matrix
    if "$skops" in node:
        data = node["$skops"].tobytes()
        return sklearn_objects.from_bytes(with_todays_names(data) if version < 5 else data)
    return node
