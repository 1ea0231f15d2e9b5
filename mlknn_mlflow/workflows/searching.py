"""A search under one MLflow run: its trials, the test of the winner, and what is registered."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import RunInfo

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.flavor import log_model
from mlknn_mlflow.metrics import Evaluation, metrics_of
from mlknn_mlflow.metrics.comparison import Contest
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.classifier import by_name
from mlknn_mlflow.report.page import Report
from mlknn_mlflow.report.search import search_report
from mlknn_mlflow.tracking import registry
from mlknn_mlflow.tracking.datasets import dataset_inputs
from mlknn_mlflow.tracking.descriptions import describe_run, describe_version
from mlknn_mlflow.tracking.parent import Plan, log_settings, log_winner, parent_run
from mlknn_mlflow.tracking.registry import Registration
from mlknn_mlflow.tracking.reports import log_report
from mlknn_mlflow.tracking.result import TuneResult
from mlknn_mlflow.tracking.store import one_at_a_time
from mlknn_mlflow.tracking.trials import TrialLog, as_metrics, read_trials, trial_metrics
from mlknn_mlflow.tracking.views import ProgressChart, save_view
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.trials import Trial
from mlknn_mlflow.workflows.promote import Rule, assign_alias, challenge

_logger = logging.getLogger(__name__)


class Destination(NamedTuple):
    """Where the run goes, and how it is marked."""

    experiment: str | None
    run_name: str
    tags: Mapping[str, str]
    resume: str | None = None


def run_search(
    store: MlflowClient,
    data: Dataset,
    plan: Plan,
    destination: Destination,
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
        with parent_run(store, plan, *destination) as run:
            with one_at_a_time():  # searches of the same data insert the same dataset
                store.log_inputs(run.run_id, dataset_inputs(data))
            log_settings(store, run.run_id, plan, data.source)
            # This also finds an artifact folder that cannot be written, before any trial.
            store.log_text(run.run_id, "\n".join([*search.data.notes, ""]), "data_notes.txt")
            finished = read_trials(store, run) if destination.resume else []
            _run_trials(store, run, search, finished, deadline, on_progress)
            return _conclude(store, run, search, data, plan, destination.tags)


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
        for trial in search.run(deadline):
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
    best, objective = search.board.winner(), search.settings.objective
    model, tested = search.refit(best)
    model.recipe_ = plan.recipe() | {"params": best.params}
    evaluation, test = None, {}
    if data.n_test_rows:
        evaluation = Evaluation(
            data.test_labels, by_name(tested, model.schema_.label_names, data.label_names)
        )
        test = metrics_of(evaluation)
    log_winner(client, run.run_id, {"learner": best.learner} | best.params, len(search.trials))
    metrics = trial_metrics(best, objective) + as_metrics("test", test)
    client.log_batch(run.run_id, metrics + as_metrics("", model.fitted_.diagnostics()))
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
        study=search.study,
        ranked=search.board.ranked(),
        skipped=search.skipped,
    )
    save_view(client, run, search)
    _publish(client, result, search_report(search, evaluation, data.label_names, test), search.data)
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
    allow_explain = plan.allow_explain and hasattr(model, "explain")
    if not plan.register:
        uri = log_model(model, allow_explain=allow_explain).model_uri
        result = challenge(client, name, model, data, objective)
        return uri, Registration(name, None, None, result.finding), result.contest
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
    log_report(client, result.run_id, report)
    description = describe_run(result, report.summary, data.notes)
    client.set_tag(result.run_id, "mlflow.note.content", description)
    name, version, *_ = result.registration
    if version:
        client.update_model_version(name, version, describe_version(result, data))
