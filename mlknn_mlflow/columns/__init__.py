"""Raw cells, from a file, a DataFrame or a request, to one canonical form for each kind."""

from mlknn_mlflow.columns.conversion import convert
from mlknn_mlflow.columns.inference import infer_column

__all__ = ["convert", "infer_column"]
