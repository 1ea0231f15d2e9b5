"""The schema is decided once, in training. From then on, it alone says how a cell is read."""

from mlknn_mlflow.schema.columns import KINDS, Column, Kind, Schema
from mlknn_mlflow.schema.conversion import convert
from mlknn_mlflow.schema.matching import match_features

__all__ = ["KINDS", "Column", "Kind", "Schema", "convert", "match_features"]
