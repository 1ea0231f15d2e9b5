"""What `tune` returns."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.metrics.comparison import Contest
from mlknn_mlflow.tracking.registry import Registration
from mlknn_mlflow.tracking.views import trials_page
from mlknn_mlflow.tuning.search import Trial


@dataclass(frozen=True)
class TuneResult:
    run_id: str
    model_uri: str
    best_params: dict[str, Any]
    cv: dict[str, float]
    test: dict[str, float]
    model: MultiLabelClassifier
    objective: str
    experiment_id: str
    registration: Registration
    contest: Contest
    """The winner against the champion of that time."""
    ranked: list[Trial] = field(repr=False)
    skipped: dict[str, str]
    """Learners that could not take part, and why."""
    deleted_rows: dict[str, int] = field(default_factory=dict)
    """After `retrain`: the older versions that hold rows which the table no longer has."""

    @property
    def trials(self) -> pd.DataFrame:
        """One row per trial, best first: its parameters, seconds and cross-validated metrics."""
        rows = [
            {"trial": trial.number, "learner": trial.learner, **trial.params}
            | {"seconds": trial.seconds, **trial.scores.mean}
            for trial in self.ranked
        ]
        return pd.DataFrame(rows).set_index("trial")

    def page(self, server: str) -> str:
        """The address of the trials in the UI of this MLflow server."""
        return f"{server}/{trials_page(self.experiment_id, self.run_id)}"
