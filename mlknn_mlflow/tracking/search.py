"""`tune`: search, test the winner once, and register it, all under one MLflow run."""

import logging
import math
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import RunInfo

from mlknn_mlflow.data import Dataset, load_dataset
from mlknn_mlflow.data.selection import Spec
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators.scoring import by_name, score_verdict
from mlknn_mlflow.metrics.outcome import Outcome
from mlknn_mlflow.tracking.datasets import data_identity, dataset_inputs
from mlknn_mlflow.tracking.descriptions import describe_run, describe_version
from mlknn_mlflow.tracking.parent import Plan, log_settings, log_winner, parent_run
from mlknn_mlflow.tracking.registry import Winner, claim_name, register
from mlknn_mlflow.tracking.report.page import Report
from mlknn_mlflow.tracking.report.search import search_report
from mlknn_mlflow.tracking.result import TuneResult
from mlknn_mlflow.tracking.store import connect, limited_patience, one_at_a_time
from mlknn_mlflow.tracking.trials import TrialLog, as_metrics, read_trials, trial_metrics
from mlknn_mlflow.tracking.views import ProgressChart, save_view
from mlknn_mlflow.tuning.background import run_until
from mlknn_mlflow.tuning.cluster import connected
from mlknn_mlflow.tuning.search import Search, Trial
from mlknn_mlflow.tuning.settings import Settings

_logger = logging.getLogger(__name__)


@limited_patience()
def tune(
    data: Dataset | str | os.PathLike[str],
    trials: int | None = None,
    *,
    labels: Any = None,
    test: Any = None,
    test_size: float | None = None,
    ignore: Spec | None = None,
    group: str | None = None,
    kinds: str | Mapping[str, str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
    model_name: str | None = None,
    experiment: str | None = None,
    timeout: float | None = None,
    resume: str | None = None,
    allow_explain: bool = False,
    client: Any = None,
    on_progress: Callable[[Search], object] = lambda search: None,
    **settings: Any,
) -> TuneResult:
    """Search for the best model, log every trial to MLflow, and register the winner.

    Parameters
    ----------
    data : a `Dataset`, or a name or file for `load_dataset`
    trials : how many different points to cross-validate; 100 by default
    labels, test, test_size, ignore, group, kinds, separator, encoding, header
        How to read `data`, as for `load_dataset`.
    model_name : the registered model; `mlknn-<data set>` by default
    experiment : MLflow's current experiment by default
    timeout : seconds after which the best trial so far wins
    resume : the run id of a search to go on with; what is not given again stays as it was
    allow_explain : let callers of a served ML-kNN model ask for the nearest training rows
    client : a `dask.distributed.Client`, or its scheduler's address, to compute the trials on
    on_progress : called with the search at its start, and after each trial
    **settings
        `folds=5`, `objective="micro_f1"`, `space="wide"`, `learners="mlknn"`, `seed=0`,
        `search="exact"`, and the values to search on any axis, as in `k=range(5, 31)`.
    """
    if timeout is not None and not timeout > 0:
        raise InputError(f"timeout must be more than 0 seconds, not {timeout}.")
    deadline = time.monotonic() + (timeout or math.inf)
    given = _given(settings | {"trials": trials})
    Settings.from_flat(given)  # a typing mistake should not wait for the store
    store = connect()
    earlier = Plan.of(store, resume) if resume else Plan({}, "", {}, {})
    chosen = Settings.from_flat(earlier.settings | given)
    reading = {"labels": labels, "test": test, "test_size": test_size, "ignore": ignore}
    reading |= {"group": group, "kinds": kinds, "separator": separator}
    loading = {**earlier.loading, **_given(reading | {"encoding": encoding, "header": header})}
    with ExitStack() as stack:
        client = stack.enter_context(connected(client))  # before data that may take long to read
        if not isinstance(data, Dataset):
            data = load_dataset(data, **loading, seed=chosen.seed)
        model_name = model_name or earlier.model_name or _default_name(data)
        allow_explain = allow_explain or earlier.allow_explain
        plan = Plan(chosen.flat(), model_name, data_identity(data), loading, allow_explain)
        if resume:
            earlier.require_same(plan)
        search = Search(data, chosen)
        stack.enter_context(search.on_cluster(client))
        claim_name(store, model_name)
        if warning := search.warning():
            _logger.warning(warning)

        run = stack.enter_context(parent_run(store, f"tune {data.name}", plan, experiment, resume))
        with one_at_a_time():  # searches of the same data insert the same dataset
            store.log_inputs(run.run_id, dataset_inputs(data))
        log_settings(store, run.run_id, chosen, data.source)
        # This also finds an artifact folder that cannot be written, before any trial.
        store.log_text(run.run_id, "\n".join([*data.notes, ""]), "data_notes.txt")
        finished = read_trials(store, run) if resume else []
        _run_trials(store, run, search, finished, deadline, on_progress)
        return _conclude(store, run, search, data, plan)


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
    client: MlflowClient, run: RunInfo, search: Search, data: Dataset, plan: Plan
) -> TuneResult:
    best, objective = search.best(), search.settings.objective
    model, verdict = search.refit(best)
    verdict = by_name(model, verdict, data.label_names)
    outcome = Outcome(data.label_names, data.Y_test == 1, *verdict)
    test = score_verdict(verdict, data.Y_test)
    log_winner(client, run.run_id, {"learner": best.learner} | best.params, len(search.trials))
    metrics = trial_metrics(best, objective) + as_metrics("test", test)
    if best.params.get("search") == "approximate":
        metrics += as_metrics("neighbors", {"recall_at_10": model.neighbor_recall_})
    client.log_batch(run.run_id, metrics)
    registration = register(client, plan, run.run_id, Winner(best, model, data, verdict, objective))
    result = TuneResult(
        run_id=run.run_id,
        model_uri=f"models:/{plan.model_name}/{registration.version}",
        best_params=best.params,
        cv=best.scores.mean,
        test=test,
        model=model,
        objective=objective,
        experiment_id=run.experiment_id,
        registration=registration,
        ranked=search.ranked(),
        skipped=search.skipped,
    )
    save_view(client, run, search)
    _publish(client, result, search_report(search, outcome, test), data)
    return result


def _publish(client: MlflowClient, result: TuneResult, report: Report, data: Dataset) -> None:
    report.log(client, result.run_id)
    client.set_tag(
        result.run_id, "mlflow.note.content", describe_run(result, report.summary, data.notes)
    )
    name, version, *_ = result.registration
    client.update_model_version(name, version, describe_version(result, data))


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    """`mlflow run -P test=` passes empty text for what is not given."""
    return {name: value for name, value in options.items() if value is not None and str(value)}


def _default_name(data: Dataset) -> str:
    return "mlknn-" + re.sub(r"[^\w.-]+", "-", data.name).strip("-")
