"""Run a search under one MLflow run: log its trials, test the winner, and register it."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import RunInfo
from mlflow.utils.autologging_utils import disable_autologging

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.metrics import Evaluation, metrics_of
from mlknn_mlflow.metrics.evaluation import by_name
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.mlknn import MLkNNClassifier
from mlknn_mlflow.report.page import PAGE, Report
from mlknn_mlflow.report.pictures import mistakes_section
from mlknn_mlflow.report.search import promotion_figure, search_report
from mlknn_mlflow.tracking import registry
from mlknn_mlflow.tracking.datasets import dataset_inputs
from mlknn_mlflow.tracking.descriptions import (
    REQUEST_FILE,
    describe_later_run,
    describe_run,
    describe_unfinished,
    describe_version,
    request_body,
)
from mlknn_mlflow.tracking.pages import write_note
from mlknn_mlflow.tracking.parent import Destination, log_settings, parent_run
from mlknn_mlflow.tracking.plan import Plan
from mlknn_mlflow.tracking.registry import CHAMPION, Registration
from mlknn_mlflow.tracking.reports import WINNERS_PAGE, keep_first_report, log_report
from mlknn_mlflow.tracking.result import TuneResult
from mlknn_mlflow.tracking.store import one_at_a_time
from mlknn_mlflow.tracking.trials import TrialLog, read_trials
from mlknn_mlflow.tracking.views import ProgressChart, save_views
from mlknn_mlflow.tracking.winners import log_scores, log_winner, run_of_winner
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.trials import Trial
from mlknn_mlflow.tuning.validation import Splitter
from mlknn_mlflow.wording import number
from mlknn_mlflow.workflows.custom_estimators import require_storable, why_not_storable
from mlknn_mlflow.workflows.progress import OnProgress, progress_bar
from mlknn_mlflow.workflows.promote import Challenge, Rule, assign_alias, challenge

_logger = logging.getLogger(__name__)


def run_search(
    store: MlflowClient,
    data: Dataset,
    plan: Plan,
    destination: Destination,
    on_progress: OnProgress | None,
    deadline: float = math.inf,
    cluster: Any = None,
) -> TuneResult:
    search = Search(data, Settings.from_flat(plan.settings))
    # Autologging would create a run for every fit of a scikit-learn or LightGBM model.
    with search.on_cluster(cluster), disable_autologging():
        if plan.register:
            require_storable(search)
            registry.require_registrable(store, plan.model_name)
        else:  # The stored winner is still compared with the champion.
            registry.version_with(store, plan.model_name, CHAMPION)
        if warning := search.warning():
            _logger.warning(warning)
        with parent_run(store, plan, destination) as run:
            if not search.settings.point:
                write_note(store, run.run_id, describe_unfinished(run, data.source))
            with one_at_a_time():  # Searches on the same data insert the same dataset record.
                store.log_inputs(run.run_id, dataset_inputs(data))
            log_settings(store, run.run_id, plan, data.source)
            # This also detects an artifact folder that cannot be written, before any trial runs.
            store.log_text(run.run_id, "\n".join([*search.data.notes, ""]), "data_notes.txt")
            finished = read_trials(store, run) if destination.resume else []
            with progress_bar(on_progress) as show:
                _run_trials(store, run, search, finished, deadline, show)
            return _conclude(store, run, search, data, plan, destination.tags)


def _run_trials(
    client: MlflowClient,
    run: RunInfo,
    search: Search,
    finished: list[Trial],
    deadline: float,
    on_progress: OnProgress,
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
    model, tested, out_of_sample = search.refit(best)
    evaluation, test = None, {}
    if data.n_test_rows:
        evaluation = Evaluation(
            data.test_labels, by_name(tested, model.schema_.label_names, data.label_names)
        )
        test = metrics_of(evaluation)
    validation = {"group": data.schema.group_column, "forward": search.data.times is not None}
    if isinstance(search.settings.folds, Splitter):  # Its scores differ from those of our folds.
        validation["splitter"] = search.settings.folds
    model.recipe_ = plan.recipe() | {
        "params": best.params,
        "table_rows": data.n_table_rows,
        "validation": validation,
        "cv": _defined(best.scores.mean),
        "test": _defined(test),
    }
    winner_run = run_of_winner(client, run, search, tags)
    uri, registration, compared = _store_winner(
        client, run, winner_run, search, model, data, plan, test, tags
    )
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
        contest=compared.comparison,
        problems=compared.problems,
        study=search.study,
        ranked=search.board.ranked(),
        skipped=search.skipped,
    )
    save_views(client, run, search)
    report = search_report(search, evaluation, data.label_names, test, out_of_sample)
    if evaluation and plan.allow_explain and isinstance(model, MLkNNClassifier):
        report.sections[1:1] = filter(None, [mistakes_section(model, data, evaluation)])
    report.figures.append(promotion_figure(*registration))
    if winner_run != run.run_id:
        keep_first_report(client, run.run_id, plan.model_name)
    _publish(client, result, report, search.data, winner_run)
    return result


def _defined(scores: Mapping[str, float]) -> dict[str, float]:
    """JSON cannot hold NaN."""
    return {name: value for name, value in scores.items() if not math.isnan(value)}


def _store_winner(
    client: MlflowClient,
    run: RunInfo,
    winner_run: str,
    search: Search,
    model: MultiLabelClassifier,
    data: Dataset,
    plan: Plan,
    test: Mapping[str, float],
    tags: Mapping[str, str],
) -> tuple[str | None, Registration, Challenge]:
    name, objective = plan.model_name, search.settings.objective
    options = {
        "allow_explain": plan.allow_explain and isinstance(model, MLkNNClassifier),
        "column_signature": plan.column_signature or registry.is_unity_catalog(),
    }
    earlier = version = registry.version_of_run(client, name, winner_run) if plan.register else None
    if version is None or _lacks(f"models:/{name}/{version}", **options):
        scores = {f"test/{key}": value for key, value in test.items()}
        if isinstance(model, MLkNNClassifier) and model.search == "approximate":
            scores["neighbors/recall_at_10"] = model.neighbor_recall_
        if not plan.register and (reason := why_not_storable(model)):
            _logger.warning("The winner is not logged, and is only in result.model. %s", reason)
            logged = None
        else:
            logged = log_winner(run, winner_run, search, model, **options)
        log_scores(
            client,
            winner_run,
            logged.model_id if logged else None,
            search,
            scores,
            dataset_inputs(data),
        )
        if logged is None or not plan.register:
            result = challenge(client, name, model, data, objective)
            uri = logged.model_uri if logged else None
            return uri, Registration(name, None, None, result.finding), result
        marks = {f"test_{objective}": number(test[objective])} if test else {}
        marks |= {**tags, "trial": str(search.leader.number)}
        with one_at_a_time():
            version = registry.add_version(client, name, logged, marks)
    champion = registry.version_with(client, name, CHAMPION)
    is_refit = search.settings.point or (earlier and earlier == champion)
    automatic: Rule = "unless worse" if is_refit else "if better"
    rule = automatic if plan.promote == "auto" else plan.promote
    return f"models:/{name}/{version}", *assign_alias(
        client, name, version, model, data, objective, rule
    )


def _lacks(model_uri: str, allow_explain: bool, column_signature: bool) -> bool:
    """Tell whether a resumed search asks for a capability that its stored winner lacks."""
    if not (allow_explain or column_signature):
        return False
    signature = mlflow.models.get_model_info(model_uri).signature
    explains = any(param.name == "explain" for param in signature.params)
    return (allow_explain and not explains) or (column_signature and signature.inputs is None)


def _publish(
    client: MlflowClient, result: TuneResult, report: Report, data: Dataset, winner_run: str
) -> None:
    files = log_report(client, result.run_id, report)
    client.log_text(winner_run, files[PAGE], WINNERS_PAGE)
    client.log_dict(winner_run, request_body(result.model.schema_), REQUEST_FILE)
    write_note(client, result.run_id, describe_run(result, report, winner_run))
    if winner_run != result.run_id:
        write_note(client, winner_run, describe_later_run(result, report, winner_run))
    name, version, *_ = result.registration
    if version and not client.get_model_version(name, version).description:
        client.update_model_version(
            name, version, describe_version(result, report, data, winner_run)
        )
