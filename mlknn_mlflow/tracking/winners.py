"""Log the winner of a search as a model, with a run that holds its parameters and scores.

The registry shows and compares a version by its run. So the parent run always describes the first
winner, and a better model that later trials find gets a separate run.
"""

from collections.abc import Mapping
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import DatasetInput, Metric, RunInfo
from mlflow.models.model import ModelInfo

from mlknn_mlflow.flavor.model_folder import log_model
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.tracking.plan import EXTENDS_TAG
from mlknn_mlflow.tracking.store import one_at_a_time
from mlknn_mlflow.tracking.trials import as_metrics, as_params, trial_metrics, trial_params
from mlknn_mlflow.tuning.search import Search

WINNER_TAG = "winner"


def run_of_winner(
    client: MlflowClient, parent: RunInfo, search: Search, tags: Mapping[str, str]
) -> str:
    """Log the winner's parameters, and return the id of the run that describes this winner."""
    best, objective, count = search.leader, search.settings.objective, len(search.trials)
    stored, params = client.get_run(parent.run_id), trial_params(best)
    key, score = f"cv/{objective}", best.scores.mean[objective]
    # A later winner always has a better score.
    is_first = stored.data.metrics.get(key, score) == score
    is_free = all(stored.data.params.get(name, value) == value for name, value in params.items())
    # MLflow does not allow a parameter to change.
    prefix = "" if is_first and is_free else f"best_of_{count}/"
    client.log_batch(parent.run_id, params=as_params({prefix + n: v for n, v in params.items()}))
    if is_first:
        return parent.run_id
    extends = f"tags.{EXTENDS_TAG} = '{parent.run_id}'"
    for run in client.search_runs([parent.experiment_id], extends):
        if run.data.metrics.get(key, score) == score and run.data.params.items() >= params.items():
            return run.info.run_id
    inherited = {
        name: value
        for name, value in stored.data.tags.items()
        if name.startswith(("mlknn.search", "mlflow.user", "mlflow.source"))
    }
    run_id = client.create_run(
        parent.experiment_id,
        tags={**inherited, **tags, EXTENDS_TAG: parent.run_id},
        run_name=f"{parent.run_name}, best of {count}",
    ).info.run_id
    shared = {name: stored.data.params.get(name) for name in ("data", "folds", "objective", "seed")}
    client.log_batch(run_id, params=as_params(shared | {"trials": count} | params))
    with one_at_a_time():
        client.log_inputs(run_id, stored.inputs.dataset_inputs if stored.inputs else [])
    client.set_terminated(run_id)
    return run_id


def log_winner(
    run: RunInfo, run_id: str, search: Search, model: MultiLabelClassifier, **options: Any
) -> ModelInfo:
    """Log the model with only its own parameters and scores.

    By default, MLflow would also copy the run's parameters and some of its metrics to the model.
    """
    params = trial_params(search.leader)
    logged = mlflow.initialize_logged_model(
        "model", run_id, params=params, experiment_id=run.experiment_id
    )
    unused_step = len(search.trials)
    return log_model(model, run_id=run_id, model_id=logged.model_id, step=unused_step, **options)


def log_scores(
    client: MlflowClient,
    run_id: str,
    model_id: str | None,
    search: Search,
    others: Mapping[str, float],
    inputs: list[DatasetInput],
) -> None:
    """Log the scores to the run and to the model, each with the rows that it was measured on."""
    metrics = as_metrics("", others) + trial_metrics(search.leader, search.settings.objective)
    linked = []
    for metric in metrics:
        dataset = inputs[-1 if metric.key.startswith("test/") else 0].dataset
        values = metric.key, metric.value, metric.timestamp, metric.step
        linked.append(Metric(*values, model_id, dataset.name, dataset.digest))
    client.log_batch(run_id, linked)
    client.set_tag(run_id, WINNER_TAG, search.leader.description)
