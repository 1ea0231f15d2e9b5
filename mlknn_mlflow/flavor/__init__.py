"""The MLflow flavor: save, log and load a model, and serve it as a pyfunc."""

from pathlib import Path

from mlknn_mlflow.flavor import pyfunc
from mlknn_mlflow.flavor.model_folder import FLAVOR_NAME, load_model, log_model, save_model
from mlknn_mlflow.flavor.shipped_code import withdraw_unused_copy

__all__ = ["FLAVOR_NAME", "load_model", "log_model", "save_model"]


def _load_pyfunc(data_path: str) -> pyfunc.ServedModel:
    """What MLflow calls."""
    withdraw_unused_copy(Path(data_path).parent)
    return pyfunc._load_pyfunc(data_path)
