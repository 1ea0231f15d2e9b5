"""The result that `tune` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from mlknn_mlflow.metrics.intervals import Comparison
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.tracking.pages import view_page
from mlknn_mlflow.tracking.registry import Registration
from mlknn_mlflow.tuning.trials import Trial
from mlknn_mlflow.wording import counted

if TYPE_CHECKING:
    import optuna


@dataclass(frozen=True, repr=False)
class TuneResult:
    """The winner of a search, with its scores and where it was stored.

    Attributes
    ----------
    run_id, experiment_id : str
        Of the parent run.
    model_uri : str or None
        It is None only for a custom estimator that cannot be stored, with `register=False`.
    model : classifier
        The winner, refitted on all training rows.
    best_params : dict
    cv, test : dict
        Every metric, cross-validated and on the test rows.
    objective : str
    registration : Registration
        The model's name, its version and alias, and the reason for that alias.
    contest : Comparison
        The winner against the champion of that time.
    problems : list of str
        The signs that the table is damaged, and the checks that could not be made. Any of them
        keeps the winner from being promoted by itself.
    skipped : dict
        The learners that could not take part, and why.
    deleted_rows : dict
        After `retrain`: for each older version, how many of its rows the table no longer has.
    study : optuna.Study
        The winning learner's trials, for Optuna's own plots and importances.
    """

    run_id: str
    model_uri: str | None
    best_params: dict[str, Any]
    cv: dict[str, float]
    test: dict[str, float]
    model: MultiLabelClassifier
    objective: str
    experiment_id: str
    registration: Registration
    contest: Comparison
    problems: list[str]
    study: optuna.Study
    ranked: list[Trial]
    skipped: dict[str, str]
    deleted_rows: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        scores = f"{self.cv[self.objective]:.4f} cross-validated"
        scores += f", {self.test[self.objective]:.4f} on the test rows" if self.test else ""
        alias = f"@{self.registration.alias}" if self.registration.alias else "not registered"
        return (
            f"Best of {counted(len(self.ranked), 'trial')}: {self.ranked[0].description}\n"
            f"{self.objective}: {scores}\n"
            f"{self.model_uri or 'Not logged'}, {alias}. {self.registration.reason}\n"
            "More in .test, .trials, .best_params and .model"
        )

    @property
    def trials(self) -> pd.DataFrame:
        """One row for each trial, best first.

        The columns are its parameters, its seconds, the mean of each metric over the folds, and
        then the objective on each fold, as `fold_0`, `fold_1` and so on.
        """
        rows = []
        for trial in self.ranked:
            row = {"trial": trial.number, "learner": trial.learner, **trial.params}
            row |= {"seconds": trial.seconds, **trial.scores.mean}
            folds = () if trial.sample else trial.scores.folds
            row |= {f"fold_{number}": fold[self.objective] for number, fold in enumerate(folds)}
            rows.append(row)
        return pd.DataFrame(rows).set_index("trial")

    def page(self, server: str) -> str:
        """Return the address of the search's trials in the UI of this MLflow server."""
        return f"{server}/{view_page(self.experiment_id, self.run_id)}"
