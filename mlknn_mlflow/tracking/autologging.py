"""`autolog`, which logs a run for each `fit` that the user calls."""

import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import mlflow
from mlflow.utils.autologging_utils import autologging_integration, safe_patch
from sklearn.pipeline import Pipeline

from mlknn_mlflow.flavor import FLAVOR_NAME
from mlknn_mlflow.flavor.model_folder import log_model
from mlknn_mlflow.metrics import metrics_of
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.mlknn import MLkNNClassifier
from mlknn_mlflow.tracking.trials import as_metrics, as_params

# These callers fit many models. The final refit of a grid search passes through none of them.
_REPEATERS = (
    "sklearn.model_selection._validation",
    "sklearn.calibration",
    "sklearn.ensemble",
    "sklearn.feature_selection",
    "sklearn.multiclass",
    "sklearn.multioutput",
    "sklearn.semi_supervised",
    "mlknn_mlflow.scorers",
    "mlknn_mlflow.tuning",
)


@autologging_integration(FLAVOR_NAME)
def autolog(log_models: bool = True, disable: bool = False, silent: bool = False) -> None:
    """Log the parameters, the leave-one-out metrics and the model at each `fit`.

    Fits inside `tune`, a cross-validation or an ensemble are not logged; of a grid search, only
    the final refit is.

    Parameters
    ----------
    log_models : bool, default True
    disable : bool, default False
        Turn it off again.
    silent : bool, default False
        Hide MLflow's messages.
    """

    def fit(original: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        fitted = original(model, *args, **kwargs)
        if (whole := _what_the_user_fits(model)) is not None:
            _log_fit(model, whole if log_models else None)
        return fitted

    safe_patch(FLAVOR_NAME, MultiLabelClassifier, "fit", fit)


def _what_the_user_fits(model: MultiLabelClassifier) -> Any:
    """Return the model or the pipeline that the user fits, or None if this fit is one of many."""
    whole = model
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_REPEATERS):
            return None
        caller = frame.f_locals.get("self") if module == Pipeline.__module__ else None
        if isinstance(caller, Pipeline) and caller[-1] is whole:
            whole = caller
    return whole


def _log_fit(model: MultiLabelClassifier, stored: Any) -> None:
    metrics = metrics_of(model.leave_one_out()) if isinstance(model, MLkNNClassifier) else {}
    params = model.get_params(deep=False)
    with _run_for(params) as run:
        mlflow.MlflowClient().log_batch(
            run.info.run_id, as_metrics("loo", metrics), as_params(params)
        )
        if stored is not None:
            log_model(stored)


def _run_for(params: dict[str, Any]) -> AbstractContextManager[Any]:
    """Use the active run, unless it already holds a fit, whose parameters could not be replaced."""
    active = mlflow.active_run()
    if active and not params.keys() & mlflow.get_run(active.info.run_id).data.params.keys():
        return nullcontext(active)
    return mlflow.start_run(nested=active is not None, tags={"mlflow.autologging": FLAVOR_NAME})
