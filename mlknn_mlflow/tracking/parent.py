"""The parent run of a search, which holds all that is needed to resume it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import mlflow
from mlflow import MlflowClient
from mlflow.entities import RunInfo
from mlflow.environment_variables import MLFLOW_EXPERIMENT_ID
from mlflow.exceptions import MlflowException

from mlknn_mlflow.errors import RESUME_NOTE, InputError
from mlknn_mlflow.tracking.plan import PLAN_TAG, Plan
from mlknn_mlflow.tracking.store import (
    is_file_store,
    is_reachable,
    one_at_a_time,
    without_passwords,
    without_retries,
)
from mlknn_mlflow.tracking.trials import as_params, close_stale_children
from mlknn_mlflow.tuning.settings import Settings

IS_SEARCH = f"tags.{PLAN_TAG} != ''"
_LONGEST_PARAM = 500


class Destination(NamedTuple):
    """The experiment, the name and the tags of the run."""

    experiment: str | None
    run_name: str | None
    default_name: str
    tags: Mapping[str, str]
    resume: str | None = None


@contextmanager
def parent_run(client: MlflowClient, plan: Plan, destination: Destination) -> Iterator[RunInfo]:
    """Open a search's run, and note on any error how to resume it."""
    with new_run(client, destination._replace(tags={**destination.tags, **plan.as_tags()})) as run:
        try:
            yield run
        except BaseException as error:
            if not isinstance(error, InputError):
                error.add_note(f"{RESUME_NOTE}{run.run_id}")
            raise


@contextmanager
def new_run(client: MlflowClient, destination: Destination) -> Iterator[RunInfo]:
    """Resume a run, take over the run of `mlflow run`, or start one under any active run."""
    experiment, name, default_name, tags, resume = destination
    outer = mlflow.active_run()
    experiment_id: str | None
    if resume:
        experiment_id = client.get_run(resume).info.experiment_id
    elif experiment:
        experiment_id = _experiment_id(client, experiment)
    else:
        experiment_id = outer.info.experiment_id if outer else None
    # The lock keeps two searches from creating the same experiment, or from taking the same name.
    with one_at_a_time(), _as_active(experiment_id if resume else None):
        run = mlflow.start_run(
            resume, experiment_id, name, nested=outer is not None, tags=dict(tags)
        ).info
        if not (name or resume):
            client.update_run(run.run_id, name=_numbered(client, run.experiment_id, default_name))
            run = client.get_run(run.run_id).info
    status = "FAILED"
    try:
        if experiment_id not in (None, run.experiment_id):
            raise InputError(f"With `mlflow run`, give --experiment-name {experiment!r} instead.")
        yield run
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        _end(client, run, status)


@contextmanager
def _as_active(experiment_id: str | None) -> Iterator[None]:
    """Make an experiment the active one, because MLflow reopens no run of another experiment."""
    chosen = MLFLOW_EXPERIMENT_ID.get()
    if chosen is None or experiment_id in (None, chosen):
        yield
        return
    mlflow.set_experiment(experiment_id=experiment_id)
    try:
        yield
    finally:
        mlflow.set_experiment(experiment_id=chosen)


def _numbered(client: MlflowClient, experiment_id: str, name: str) -> str:
    """Make a run name unique, as in `tune yeast` and then `tune yeast #2`."""
    pattern = re.compile(rf"{re.escape(name)}(?: #(\d+))?")
    names = (run.info.run_name or "" for run in client.search_runs([experiment_id], IS_SEARCH))
    taken = [int(match[1] or 1) for match in map(pattern.fullmatch, names) if match]
    return f"{name} #{max(taken) + 1}" if taken else name


def _end(client: MlflowClient, run: RunInfo, status: str) -> None:
    if status == "FINISHED" or is_reachable():
        close_stale_children(client, run)
        mlflow.end_run(status)
    else:
        with suppress(MlflowException), without_retries():
            mlflow.end_run(status)


def _experiment_id(client: MlflowClient, name: str) -> str:
    try:
        return client.create_experiment(name)
    except MlflowException:
        if found := client.get_experiment_by_name(name):
            return found.experiment_id
        raise


def log_settings(client: MlflowClient, run_id: str, plan: Plan, source: str) -> None:
    """Log the settings that are not logged yet. `mlflow run` logs its parameters by itself."""
    settings = Settings.from_flat(plan.settings)
    reading = {
        "split_seed" if name == "seed" else name: without_passwords(str(value))[:_LONGEST_PARAM]
        for name, value in plan.loading.items()
    }
    taken = client.get_run(run_id).data.params
    # In a file store each parameter is a file, so `search` and `search/k` cannot both exist.
    clashes = is_file_store() and (settings.search != "exact" or "search" in taken)
    prefix = "search_" if clashes else "search/"
    params = (
        reading
        | {
            prefix + name if name in settings.narrowing else name: value
            for name, value in plan.settings.items()
            if name != "point"
        }
        | {"data": without_passwords(source)}
    )
    if settings.search == "exact":
        del params["search"]
    client.log_batch(run_id, params=[p for p in as_params(params) if p.key not in taken])
