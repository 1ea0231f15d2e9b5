"""Save, log and load an MLflow model folder."""

import copy
import json
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.models import Model, ModelSignature
from mlflow.models.model import ModelInfo
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mlknn_mlflow import __version__
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor.environment import write_environment
from mlknn_mlflow.flavor.pipelines import StoredPipeline
from mlknn_mlflow.flavor.signature import signature_for
from mlknn_mlflow.flavor.storage import FORMAT_VERSION, read_model, write_model
from mlknn_mlflow.model import MultiLabelClassifier

FLAVOR_NAME = "mlknn"
_DATA = "data"


def save_model(
    model: MultiLabelClassifier | Pipeline,
    path: str | os.PathLike[str],
    *,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
    column_signature: bool = False,
    allow_explain: bool = False,
    signature: ModelSignature | None = None,
    input_example: Any = None,
    extra_pip_requirements: Sequence[str] = (),
    metadata: dict[str, Any] | None = None,
    mlflow_model: Model | None = None,
) -> None:
    """Write a fitted model as an MLflow model folder, whole or not at all.

    Parameters
    ----------
    model : one of our classifiers, or a scikit-learn Pipeline that ends in one
    path : str or path
        A folder that is empty or does not exist yet.
    feature_names, label_names : lists of str, optional
        For a model that was fitted on bare arrays.
    column_signature : bool, default False
        List every input column in the signature, for registries that demand it.
    allow_explain : bool, default False
        Let callers of the served model ask for the training rows nearest to theirs.
    signature : ModelSignature, optional
        Your own, in place of ours.
    input_example : table, optional
        A few rows to store as a sample request.
    extra_pip_requirements, metadata, mlflow_model : optional
        As in MLflow's own flavors.
    """
    model = _renamed(_storable(model, input_example), feature_names, label_names)
    if allow_explain and not hasattr(model, "explain"):
        raise InputError("allow_explain needs an MLkNNClassifier, outside a Pipeline.")
    target = Path(path).absolute()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{path} already exists and is not empty. Remove it, or choose another.")

    mlflow_model = mlflow_model or Model()
    mlflow_model.signature = signature or signature_for(
        model.schema_, column_signature, allow_explain
    )
    mlflow_model.metadata = metadata or mlflow_model.metadata
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as scratch:
        folder = Path(scratch, "model")
        folder.mkdir()
        requirements = write_model(model, folder / _DATA, allow_explain)
        if input_example is not None:
            mlflow_model.saved_input_example_info = _write_example(input_example, folder)
        environment = write_environment(folder, [*requirements, *extra_pip_requirements])
        mlflow.pyfunc.add_to_model(mlflow_model, __package__, data=_DATA, **environment)
        mlflow_model.add_flavor(
            FLAVOR_NAME, data=_DATA, format_version=FORMAT_VERSION, package_version=__version__
        )
        mlflow_model.save(folder / "MLmodel")
        if target.exists():
            target.rmdir()
        folder.rename(target)


def log_model(
    model: MultiLabelClassifier | Pipeline,
    name: str = "model",
    *,
    registered_model_name: str | None = None,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
    column_signature: bool = False,
    allow_explain: bool = False,
    signature: ModelSignature | None = None,
    input_example: Any = None,
    extra_pip_requirements: Sequence[str] = (),
    **options: Any,
) -> ModelInfo:
    """Log a fitted model to the active run.

    Parameters
    ----------
    model : one of our classifiers, or a scikit-learn Pipeline that ends in one
    name : str, default "model"
    registered_model_name : str, optional
        Also register it, as a new version of this name.
    feature_names, label_names, column_signature, allow_explain, signature : optional
    input_example, extra_pip_requirements : optional
        As for `save_model`.
    **options
        Those of `mlflow.models.Model.log`, such as `metadata`, `tags` and `step`.

    Returns
    -------
    ModelInfo
    """
    return Model.log(
        artifact_path=None,
        name=name,
        flavor=sys.modules[__name__],
        flavor_name=FLAVOR_NAME,
        registered_model_name=registered_model_name,
        model=model,
        feature_names=feature_names,
        label_names=label_names,
        column_signature=column_signature,
        allow_explain=allow_explain,
        signature=signature,
        input_example=input_example,
        extra_pip_requirements=extra_pip_requirements,
        **options,
    )


def load_model(model_uri: str | os.PathLike[str]) -> MultiLabelClassifier:
    """Load the estimator itself. No code that was stored with it is run.

    Parameters
    ----------
    model_uri : str or path
        A folder, or any MLflow model URI, such as `models:/mlknn-photos@champion`.

    Returns
    -------
    The classifier, or the Pipeline, that was saved.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(model_uri)
        if not folder.is_dir():
            folder = Path(mlflow.artifacts.download_artifacts(str(model_uri), dst_path=scratch))
        if FLAVOR_NAME not in Model.load(folder).flavors:
            raise InputError(f"{model_uri} is not a model of the {FLAVOR_NAME} flavor.")
        return read_model(folder / _DATA)


def _storable(model: Any, example: Any) -> MultiLabelClassifier | StoredPipeline:
    last = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(last, MultiLabelClassifier):
        raise InputError(
            "This flavor stores its own classifiers, and pipelines that end in one, "
            f"not a {type(last).__name__}."
        )
    check_is_fitted(last)
    return model if last is model else StoredPipeline.of(model, example)


def _renamed(
    model: MultiLabelClassifier | StoredPipeline,
    features: Sequence[str] | None,
    labels: Sequence[str] | None,
) -> MultiLabelClassifier | StoredPipeline:
    schema = model.schema_
    for option, names, own in (
        ("feature_names", features, schema.features),
        ("label_names", labels, schema.label_names),
    ):
        if names is not None and not len(names) == len(set(names)) == len(own):
            raise InputError(f"{option} must hold {len(own)} different names.")
    if features is not None:
        pairs = zip(schema.features, features, strict=True)
        columns = tuple(replace(column, name=str(name)) for column, name in pairs)
        schema = replace(schema, features=columns, named=True)
    if labels is not None:
        schema = replace(schema, label_names=tuple(map(str, labels)))
    model = copy.copy(model)
    model.schema_ = schema
    return model


def _write_example(rows: Any, folder: Path) -> dict[str, str]:
    frame = pd.DataFrame(rows.toarray() if sparse.issparse(rows) else rows)
    table = json.loads(frame.to_json(orient="split", index=False, date_format="iso"))
    files = {"input_example.json": table, "serving_input_example.json": {"dataframe_split": table}}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
    example, request = files
    return {
        "type": "dataframe",
        "pandas_orient": "split",
        "artifact_path": example,
        "serving_input_path": request,
    }
