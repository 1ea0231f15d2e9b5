"""Multi-label classification for MLflow: tune ML-kNN, register the winner, serve it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

if TYPE_CHECKING:
    from mlknn_mlflow.data import Dataset, load_dataset
    from mlknn_mlflow.errors import InputError
    from mlknn_mlflow.flavor import FLAVOR_NAME
    from mlknn_mlflow.flavor.model_folder import load_model, log_model, save_model
    from mlknn_mlflow.metrics import multilabel_metrics
    from mlknn_mlflow.metrics.scoring import scorer
    from mlknn_mlflow.model import CalibratedLabelRanking, MLkNNClassifier
    from mlknn_mlflow.tracking.autologging import autolog
    from mlknn_mlflow.tracking.result import TuneResult
    from mlknn_mlflow.workflows.audit import audit
    from mlknn_mlflow.workflows.compare import compare
    from mlknn_mlflow.workflows.monitor import monitor
    from mlknn_mlflow.workflows.promote import promote
    from mlknn_mlflow.workflows.retrain import retrain
    from mlknn_mlflow.workflows.tune import tune

__all__ = [
    "FLAVOR_NAME",
    "CalibratedLabelRanking",
    "Dataset",
    "InputError",
    "MLkNNClassifier",
    "TuneResult",
    "audit",
    "autolog",
    "compare",
    "load_dataset",
    "load_model",
    "log_model",
    "monitor",
    "multilabel_metrics",
    "promote",
    "retrain",
    "save_model",
    "scorer",
    "tune",
]

# Each name is imported on first use, so start-up is quick and a served model needs no Optuna.
_HOMES = {
    "data": ("Dataset", "load_dataset"),
    "errors": ("InputError",),
    "flavor": ("FLAVOR_NAME", "load_model", "log_model", "save_model"),
    "metrics": ("multilabel_metrics",),
    "metrics.scoring": ("scorer",),
    "model": ("CalibratedLabelRanking", "MLkNNClassifier"),
    "tracking.autologging": ("autolog",),
    "tracking.result": ("TuneResult",),
    **{
        f"workflows.{name}": (name,)
        for name in ("audit", "compare", "monitor", "promote", "retrain", "tune")
    },
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
