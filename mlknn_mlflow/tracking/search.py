"""`tune`: search, test the winner once, and register it, all under one MLflow run."""

import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import mlflow
from mlflow import MlflowClient

from mlknn_mlflow.data import Dataset, load_dataset
from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.estimators.scoring import judge_by_name, score_verdict
from mlknn_mlflow.flavor import log_model
from mlknn_mlflow.tracking.registry import Registration, assign_alias, claim_name
from mlknn_mlflow.tracking.runs import (
    TrialLog,
    as_metrics,
    as_params,
    dataset_inputs,
    trial_metrics,
)
from mlknn_mlflow.tuning.search import Search, Settings, Trial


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
    ranked: list[Trial] = field(repr=False)

    def page(self, server: str) -> str:
        """The address of the trials in the UI of this MLflow server."""
        return f"{server}/#/experiments/{self.experiment_id}/runs?workflowType=machine_learning"


def tune(
    data: Dataset | str | os.PathLike[str],
    trials: int = 100,
    *,
    folds: int = 5,
    objective: str = "micro_f1",
    space: str = "wide",
    seed: int = 0,
    model_name: str | None = None,
    experiment: str | None = None,
    on_trial: Callable[[Trial], object] = lambda trial: None,
    **narrowing: Any,
) -> TuneResult:
    """Search ML-kNN's parameters, log every trial to MLflow, and register the best model.

    Parameters
    ----------
    data : a `Dataset`, or a name or file that `load_dataset` reads without options
    trials : how many different points to cross-validate
    objective : any of the 20 metrics
    space : "wide", or "paper" for only k, distance and postprocessor
    model_name : the registered model; `mlknn-<data set>` by default
    experiment : MLflow's current experiment by default
    on_trial : called with each finished trial
    **narrowing : the values to search on an axis, as in `k=range(5, 31), distance="cosine"`
    """
    settings = Settings(trials, folds, objective, space, seed, narrowing)
    if not isinstance(data, Dataset):
        data = load_dataset(data, seed=seed)
    search = Search(data, settings)
    model_name = model_name or "mlknn-" + re.sub(r"[^\w.-]+", "-", data.name).strip("-")
    client = MlflowClient()
    claim_name(client, model_name)

    with _start_parent(client, experiment, f"tune {data.name}") as parent:
        run_id = parent.info.run_id
        client.log_inputs(run_id, dataset_inputs(data))
        _log_params(client, run_id, _flat(settings) | {"data": data.source}, keep_under=None)
        with TrialLog(client, parent, objective) as log:
            for trial in search.run():
                log.add(trial)
                on_trial(trial)

        model, best = search.refit_best(), search.ranked()[0]
        test = score_verdict(judge_by_name(model, data.X_test, data.label_names), data.Y_test)
        _log_params(client, run_id, best.params, keep_under="best_")
        client.log_batch(run_id, trial_metrics(best, objective) + as_metrics("test", test))
        logged = log_model(model)
        version = client.create_model_version(
            model_name, logged.model_uri, run_id, model_id=logged.model_id
        ).version
        registration = assign_alias(client, model_name, str(version), model, data, objective)

    return TuneResult(
        run_id=run_id,
        model_uri=f"models:/{model_name}/{version}",
        best_params=best.params,
        cv=best.scores.mean,
        test=test,
        model=model,
        objective=objective,
        experiment_id=parent.info.experiment_id,
        registration=registration,
        ranked=search.ranked(),
    )


def _start_parent(client: MlflowClient, experiment: str | None, name: str) -> mlflow.ActiveRun:
    """Take over the run that `mlflow run` made, or start one, nested under any active run."""
    experiment_id = None
    if experiment:
        found = client.get_experiment_by_name(experiment)
        experiment_id = found.experiment_id if found else client.create_experiment(experiment)
    elif outer := mlflow.active_run():
        experiment_id = outer.info.experiment_id
    return mlflow.start_run(
        experiment_id=experiment_id, run_name=name, nested=mlflow.active_run() is not None
    )


def _flat(settings: Settings) -> dict[str, Any]:
    values = asdict(settings)
    return {f"search_{axis}": given for axis, given in values.pop("narrowing").items()} | values


def _log_params(
    client: MlflowClient, run_id: str, params: dict[str, Any], keep_under: str | None
) -> None:
    """`mlflow run` has logged its own parameters, which MLflow lets nobody change."""
    taken = client.get_run(run_id).data.params
    fresh = {name: value for name, value in params.items() if name not in taken}
    if keep_under:
        fresh |= {keep_under + name: value for name, value in params.items() if name in taken}
    client.log_batch(run_id, params=as_params(fresh))
