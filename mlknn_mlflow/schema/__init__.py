"""The schema is decided once, in training. Afterwards it alone says how a cell is read."""

from mlknn_mlflow.schema.columns import Column, Kind, Schema
from mlknn_mlflow.schema.conversion import convert
from mlknn_mlflow.schema.inference import infer_column

__all__ = ["Column", "Kind", "Schema", "convert", "infer_column"]
