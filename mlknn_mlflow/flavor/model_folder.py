"""Save, log and load an MLflow model folder."""

import copy
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import mlflow
import pandas as pd
from mlflow.models import Model, ModelSignature
from mlflow.models.model import ModelInfo
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec
from mlflow.types import Schema as MlflowSchema
from mlflow.types.schema import AnyType, Array
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mlknn_mlflow import __version__
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor import FLAVOR_NAME
from mlknn_mlflow.flavor.environment import (
    CondaEnv,
    Requirements,
    environment_options,
    remove_uv_project,
)
from mlknn_mlflow.flavor.payloads import are_records
from mlknn_mlflow.flavor.pipelines import StoredPipeline
from mlknn_mlflow.flavor.shipped_code import CODE, ship_package
from mlknn_mlflow.flavor.storage import DATA, FORMAT_VERSION, read_folder, write_model
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.mlknn import MLkNNClassifier
from mlknn_mlflow.schema import Column, Schema


def save_model(
    model: MultiLabelClassifier | Pipeline,
    path: str | os.PathLike[str],
    *,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
    column_signature: bool = False,
    allow_explain: bool = False,
    signature: ModelSignature | Literal[False] | None = None,
    input_example: Any = None,
    extra_pip_requirements: Requirements = None,
    pip_requirements: Requirements = None,
    conda_env: CondaEnv = None,
    code_paths: Sequence[str | os.PathLike[str]] | None = None,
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
    signature : ModelSignature or False, optional
        Your own, in place of ours. Without any, MLflow drops a request's `params`.
    input_example : optional
        A sample request: a table, a dict, one row, or a pair of any of these and `params`.
    extra_pip_requirements, pip_requirements, conda_env : optional
        At most one of them, as in MLflow's own flavors. Each may be the path of a file.
    code_paths, metadata, mlflow_model : optional
        As in MLflow's own flavors.
    """
    has_params = isinstance(input_example, tuple) and isinstance(input_example[-1], dict)
    rows, *params = input_example if has_params else [input_example]
    rows = _as_mlflow_takes(rows)
    model = _renamed(_storable(model, rows), feature_names, label_names)
    if allow_explain and not isinstance(model, MLkNNClassifier):
        raise InputError("allow_explain needs an MLkNNClassifier, outside a Pipeline.")
    target = Path(path).absolute()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise InputError(f"{path} already exists and is not empty. Remove it, or choose another.")

    if isinstance(code_paths, str):
        raise InputError(f"code_paths is a list. Give [{code_paths!r}].")
    if signature is None:
        signature = signature_for(model.schema_, column_signature, allow_explain)

    mlflow_model = mlflow_model or Model()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as scratch:
        folder, data = Path(scratch, "model"), Path(scratch, DATA)
        needed = write_model(model, data, allow_explain)
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__package__,
            code_paths=list(map(str, code_paths)) if code_paths else None,
            mlflow_model=mlflow_model,
            input_example=(rows, *params) if params else rows,
            metadata=metadata,
            **environment_options(needed, extra_pip_requirements, pip_requirements, conda_env),
        )
        remove_uv_project(folder)
        # The data is moved, because MLflow would copy it into a deeper folder.
        data.rename(folder / DATA)
        ship_package(folder)
        mlflow_model.signature = signature or None
        mlflow_model.model_size_bytes = sum(path.stat().st_size for path in folder.rglob("*.*"))
        mlflow_model.flavors[mlflow.pyfunc.FLAVOR_NAME] |= {"data": DATA, "code": CODE}
        mlflow_model.add_flavor(
            FLAVOR_NAME, data=DATA, format_version=FORMAT_VERSION, package_version=__version__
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
    signature: ModelSignature | Literal[False] | None = None,
    input_example: Any = None,
    extra_pip_requirements: Requirements = None,
    pip_requirements: Requirements = None,
    conda_env: CondaEnv = None,
    code_paths: Sequence[str | os.PathLike[str]] | None = None,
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
    input_example, extra_pip_requirements, pip_requirements, conda_env, code_paths : optional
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
        pip_requirements=pip_requirements,
        conda_env=conda_env,
        code_paths=code_paths,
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
        return read_folder(folder, str(model_uri))


def _storable(model: Any, example: Any) -> MultiLabelClassifier | StoredPipeline:
    last = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(last, MultiLabelClassifier):
        raise InputError(
            "This flavor stores its own classifiers, and pipelines that end in one, "
            f"not a {type(last).__name__}."
        )
    check_is_fitted(last)
    if last is model:
        return model
    # The kinds of a pipeline's columns can only be inferred from a table.
    if isinstance(example, dict):
        example = pd.DataFrame({name: pd.Series(cells) for name, cells in example.items()})
    return StoredPipeline.of(model, pd.DataFrame(example) if are_records(example) else example)


def _renamed(
    model: MultiLabelClassifier | StoredPipeline,
    features: Sequence[str] | None,
    labels: Sequence[str] | None,
) -> MultiLabelClassifier | StoredPipeline:
    schema = model.schema_
    for option, names, stored_names in (
        ("feature_names", features, schema.features),
        ("label_names", labels, schema.label_names),
    ):
        if names is not None and not len(names) == len(set(names)) == len(stored_names):
            raise InputError(f"{option} must hold {len(stored_names)} different names.")
    if features is not None:
        pairs = zip(schema.features, features, strict=True)
        columns = tuple(replace(column, name=str(name)) for column, name in pairs)
        schema = replace(schema, features=columns, named=True)
    if labels is not None:
        schema = replace(schema, label_names=tuple(map(str, labels)))
    model = copy.copy(model)
    model.schema_ = schema
    return model


def _as_mlflow_takes(rows: Any) -> Any:
    """Convert the rows for use as an input example. MLflow refuses a Series or a sparse array."""
    if sparse.issparse(rows):
        return sparse.csr_matrix(rows)
    # A Series with names as its index is one row. Otherwise it is one column.
    if isinstance(rows, pd.Series):
        is_row = all(isinstance(name, str) for name in rows.index)
        return pd.DataFrame([rows.to_dict()]) if is_row else rows.to_frame()
    return rows


def signature_for(schema: Schema, with_columns: bool, allow_explain: bool) -> ModelSignature:
    """Build the signature. Inputs are left out by default, because MLflow checks them slowly."""
    outputs = [ColSpec(Array(DataType.string), "labels"), ColSpec(Array(DataType.double), "scores")]
    params = [ParamSpec("top_k", "long", None), ParamSpec("threshold", "double", None)]
    params.append(ParamSpec("details", "boolean", False))
    # The explanation is not declared as an output, because Spark would require it in every answer.
    if allow_explain:
        params.append(ParamSpec("explain", "boolean", False))
    return ModelSignature(
        inputs=_inputs(schema) if with_columns else None,
        outputs=MlflowSchema(list(outputs)),
        params=ParamSchema(params),
    )


def _inputs(schema: Schema) -> MlflowSchema:
    return MlflowSchema(
        [ColSpec(_type_of(each), each.name if schema.named else None) for each in schema.features]
    )


def _type_of(column: Column) -> DataType | AnyType:
    """Choose a column's type. `double` refuses integers, and `string` refuses dates."""
    return DataType.string if column.kind == "text" else AnyType()
