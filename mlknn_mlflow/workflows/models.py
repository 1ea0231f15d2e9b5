"""The models that users name by a URI."""

import os
from typing import Any

import mlflow

from mlknn_mlflow.flavor import FLAVOR_NAME
from mlknn_mlflow.flavor.model_folder import load_model
from mlknn_mlflow.tracking.plan import Plan


def load_any(uri: str | os.PathLike[str]) -> Any:
    """One of our models, with its recipe; or a pyfunc, for a model of another flavor."""
    info = mlflow.models.get_model_info(str(uri))
    if FLAVOR_NAME not in info.flavors:
        return mlflow.pyfunc.load_model(str(uri), suppress_warnings=True)
    model = load_model(uri)
    if getattr(model, "recipe_", {}) is None and info.run_id:  # formats 1 and 2 left it to the run
        model.recipe_ = Plan.recipe_in(info.run_id)
    return model


def is_ours(model: Any) -> bool:
    return not isinstance(model, mlflow.pyfunc.PyFuncModel)
