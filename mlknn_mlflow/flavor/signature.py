"""What a model's MLmodel file says about its inputs, outputs and parameters."""

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec
from mlflow.types import Schema as MlflowSchema
from mlflow.types.schema import Array

from mlknn_mlflow.schema import Column, Schema

_TYPES = {"number": DataType.double, "boolean": DataType.double, "vector": Array(DataType.double)}


def signature_for(
    schema: Schema, with_columns: bool, allow_explain: bool = False
) -> ModelSignature:
    """Inputs are left out by default: MLflow checks wide ones ten times slower than we do."""
    outputs = [ColSpec(Array(DataType.string), "labels"), ColSpec(Array(DataType.double), "scores")]
    params = [ParamSpec("top_k", "long", None), ParamSpec("threshold", "double", None)]
    if allow_explain:  # no output is declared for it: Spark would demand it in every answer
        params.append(ParamSpec("explain", "boolean", False))
    return ModelSignature(
        inputs=MlflowSchema(list(map(_column_spec, schema.features))) if with_columns else None,
        outputs=MlflowSchema(list(outputs)),
        params=ParamSchema(params),
    )


def _column_spec(column: Column) -> ColSpec:
    return ColSpec(_TYPES.get(column.kind, DataType.string), column.name, required=False)  # type: ignore[arg-type]
