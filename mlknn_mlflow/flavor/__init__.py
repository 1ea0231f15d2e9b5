"""The MLflow flavor: save, log and load a model, and serve it as a pyfunc."""

from mlknn_mlflow.flavor.model_folder import FLAVOR_NAME, load_model, log_model, save_model
from mlknn_mlflow.flavor.pyfunc import _load_pyfunc

__all__ = ["FLAVOR_NAME", "_load_pyfunc", "load_model", "log_model", "save_model"]
