"""A search under one MLflow run: its trials, the test of the winner, and what is registered."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import RunInfo

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.estimators import MultiLabelClassifier
from mlknn_mlflow.estimators.scoring import by_name
from mlknn_mlflow.flavor import log_model
from mlknn_mlflow.metrics.comparison import Contest
from mlknn_mlflow.metrics.outcome import Outcome
from mlknn_mlflow.tracking import registry
from mlknn_mlflow.tracking.datasets import dataset_inputs
from mlknn_mlflow.tracking.descriptions import describe_run, describe_version
from mlknn_mlflow.tracking.parent import Plan, log_settings, log_winner, parent_run
from mlknn_mlflow.tracking.registry import Registration
from mlknn_mlflow.tracking.report.page import Report
from mlknn_mlflow.tracking.report.search import search_report
from mlknn_mlflow.tracking.result import TuneResult
from mlknn_mlflow.tracking.store import one_at_a_time
from mlknn_mlflow.tracking.trials import TrialLog, as_metrics, read_trials, trial_metrics
from mlknn_mlflow.tracking.views import ProgressChart, save_view
from mlknn_mlflow.tuning.background import run_until
from mlknn_mlflow.tuning.search import Search, Trial
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.workflows.promote import Rule, assign_alias, challenge, finding

_logger = logging.getLogger(__name__)


class Placement(NamedTuple):
    """Where the run goes, and how it is marked."""

    experiment: str | None
    run_name: str
    tags: Mapping[str, str]
    resume: str | None = None


def run_search(
    store: MlflowClient,
    data: Dataset,
    plan: Plan,
    placement: Placement,
    on_progress: Callable[[Search], object],
    deadline: float = math.inf,
    cluster: Any = None,
) -> TuneResult:
    search = Search(data, Settings.from_flat(plan.settings))
    with search.on_cluster(cluster):
        if plan.register:
            registry.claim_name(store, plan.model_name)
        if warning := search.warning():
            _logger.warning(warning)
        with parent_run(store, plan, *placement) as run:
            with one_at_a_time():  # searches of the same data insert the same dataset
                store.log_inputs(run.run_id, dataset_inputs(data))
            log_settings(store, run.run_id, plan, data.source)
            # This also finds an artifact folder that cannot be written, before any trial.
            store.log_text(run.run_id, "\n".join([*search.data.notes, ""]), "data_notes.txt")
            finished = read_trials(store, run) if placement.resume else []
            _run_trials(store, run, search, finished, deadline, on_progress)
            return _conclude(store, run, search, data, plan, placement.tags)


def _run_trials(
    client: MlflowClient,
    run: RunInfo,
    search: Search,
    finished: list[Trial],
    deadline: float,
    on_progress: Callable[[Search], object],
) -> None:
    chart = ProgressChart(client, run.run_id, search)
    for trial in finished:
        search.record(trial)
        chart.add_latest()
    on_progress(search)
    with TrialLog(client, run, search.settings.objective) as log:
        for trial in run_until(search, deadline):
            log.add(trial)
            chart.add_latest()
            on_progress(search)
    chart.write()


def _conclude(
    client: MlflowClient,
    run: RunInfo,
    search: Search,
    data: Dataset,
    plan: Plan,
    tags: Mapping[str, str],
) -> TuneResult:
    best, objective = search.best(), search.settings.objective
    model, verdict = search.refit(best)
    model.recipe_ = plan.recipe() | {"params": best.params}
    outcome, test = None, {}
    if len(data.Y_test):
        verdict = by_name(model, verdict, data.label_names)
        outcome = Outcome(data.label_names, data.Y_test == 1, *verdict)
        test = outcome.metrics()
    log_winner(client, run.run_id, {"learner": best.learner} | best.params, len(search.trials))
    metrics = trial_metrics(best, objective) + as_metrics("test", test)
    if best.params.get("search") == "approximate":
        metrics += as_metrics("neighbors", {"recall_at_10": model.neighbor_recall_})
    client.log_batch(run.run_id, metrics)
    uri, registration, contest = _store_winner(client, run, best, model, data, plan, tags)
    result = TuneResult(
        run_id=run.run_id,
        model_uri=uri,
        best_params=best.params,
        cv=best.scores.mean,
        test=test,
        model=model,
        objective=objective,
        experiment_id=run.experiment_id,
        registration=registration,
        contest=contest,
        ranked=search.ranked(),
        skipped=search.skipped,
    )
    save_view(client, run, search)
    _publish(client, result, search_report(search, outcome, test), search.data)
    return result


def _store_winner(
    client: MlflowClient,
    run: RunInfo,
    best: Trial,
    model: MultiLabelClassifier,
    data: Dataset,
    plan: Plan,
    tags: Mapping[str, str],
) -> tuple[str, Registration, Contest]:
    name, objective = plan.model_name, plan.settings["objective"]
    allow_explain = plan.allow_explain and best.learner == "mlknn"
    if not plan.register:
        uri = log_model(model, allow_explain=allow_explain).model_uri
        champion, contest = challenge(client, name, model, data, objective)
        return uri, Registration(name, None, None, finding(contest, champion)), contest
    version = registry.version_of_trial(client, name, run.run_id, best.number)
    if version is None:
        logged = log_model(model, allow_explain=allow_explain)
        with one_at_a_time():
            version = registry.add_version(
                client, name, logged, {**tags, "trial": str(best.number)}
            )
    automatic: Rule = "unless worse" if plan.settings.get("point") else "if better"
    rule = automatic if plan.promote == "auto" else plan.promote
    return f"models:/{name}/{version}", *assign_alias(
        client, name, version, model, data, objective, rule
    )


def _publish(client: MlflowClient, result: TuneResult, report: Report, data: Dataset) -> None:
    report.log(client, result.run_id)
    description = describe_run(result, report.summary, data.notes)
    client.set_tag(result.run_id, "mlflow.note.content", description)
    name, version, *_ = result.registration
    if version:
        client.update_model_version(name, version, describe_version(result, data))
