"""What a model's MLmodel file says about its inputs, outputs and parameters."""

from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec
from mlflow.types import Schema as MlflowSchema
from mlflow.types.schema import AnyType, Array

from mlknn_mlflow.schema import Column, Schema


def signature_for(schema: Schema, with_columns: bool, allow_explain: bool) -> ModelSignature:
    """Inputs are left out by default: MLflow checks wide ones ten times slower than we do."""
    outputs = [ColSpec(Array(DataType.string), "labels"), ColSpec(Array(DataType.double), "scores")]
    params = [ParamSpec("top_k", "long", None), ParamSpec("threshold", "double", None)]
    params.append(ParamSpec("details", "boolean", False))
    if allow_explain:  # no output is declared for it: Spark would demand it in every answer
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
    """MLflow's `double` refuses whole numbers and booleans, and `string` dates and categories."""
    return DataType.string if column.kind == "text" else AnyType()
