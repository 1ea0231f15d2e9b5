"""The MLflow flavor: save, log and load a model, and serve it as a pyfunc."""

from importlib import import_module
from pathlib import Path
from typing import Any

from mlknn_mlflow.flavor.shipped_code import withdraw_unused_copy

FLAVOR_NAME = "mlknn"


def __getattr__(name: str) -> Any:
    """Import `load_model`, `log_model` and `save_model` on first use, since they need MLflow."""
    if name in ("load_model", "log_model", "save_model"):
        return getattr(import_module(f"{__name__}.model_folder"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _load_pyfunc(data_path: str) -> Any:
    """Load the model for `mlflow.pyfunc`. MLflow calls this function by its name."""
    from mlknn_mlflow.flavor import pyfunc

    withdraw_unused_copy(Path(data_path).parent)
    return pyfunc._load_pyfunc(data_path)
