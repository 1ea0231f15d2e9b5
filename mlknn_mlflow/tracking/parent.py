"""A search's parent run, which holds all that is needed to resume it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import mlflow
from mlflow import MlflowClient
from mlflow.entities import RunInfo
from mlflow.exceptions import MlflowException

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.errors import RESUME_NOTE, InputError, check_choice
from mlknn_mlflow.tracking.datasets import data_identity
from mlknn_mlflow.tracking.store import (
    is_reachable,
    one_at_a_time,
    without_passwords,
    without_retries,
)
from mlknn_mlflow.tracking.trials import as_params, close_stale_children
from mlknn_mlflow.tuning.settings import Settings

_PLAN_TAG = "mlknn.search"
_PLAN_FORMAT = 2
_LONGEST_PARAM = 500
PROMOTIONS = ("auto", "never", "always")


class Plan(NamedTuple):
    settings: dict[str, Any]
    model_name: str
    data: dict[str, str]
    """Digests of the data's parts."""
    loading: Mapping[str, Any]
    """The options by which the data was read."""
    allow_explain: bool = False
    promote: Any = "auto"
    register: bool = True
    format: int = _PLAN_FORMAT

    @classmethod
    def new(
        cls,
        settings: Settings,
        data: Dataset,
        model_name: str,
        allow_explain: bool,
        promote: str,
        register: bool,
    ) -> "Plan":
        check_choice("value for --promote", promote, PROMOTIONS)
        digests = data_identity(data)
        return cls(
            settings.flat(), model_name, digests, data.options, allow_explain, promote, register
        )

    def as_tags(self) -> dict[str, str]:
        return {_PLAN_TAG: json.dumps(self._asdict(), default=str)}

    @classmethod
    def of(cls, client: MlflowClient, run_id: str) -> "Plan":
        stored = client.get_run(run_id).data.tags.get(_PLAN_TAG)
        if stored is None:
            raise InputError(f"Run {run_id} is not the parent run of a search.")
        fields = json.loads(stored)
        if fields["format"] > _PLAN_FORMAT:
            raise InputError(f"A newer release started run {run_id}. Upgrade mlknn-mlflow.")
        if fields["format"] == 1:
            fields["settings"]["dates"] = "all"
        # A setting that is newer than the search has its default.
        return cls(**fields | {"settings": Settings.from_flat(fields["settings"]).flat()})

    def recipe(self) -> dict[str, Any]:
        """What a model needs to know in order to be retrained, beside its parameters."""
        reading = {name: value for name, value in self.loading.items() if name != "test"}
        return {name: self.settings[name] for name in ("objective", "folds", "seed")} | {
            "model_name": self.model_name,
            "allow_explain": self.allow_explain,
            "reading": {"seed": self.settings["seed"], **reading},
        }

    @classmethod
    def recipe_in(cls, run_id: str) -> dict[str, Any] | None:
        with suppress(MlflowException, ValueError):
            return cls.of(MlflowClient(), run_id).recipe()
        return None

    def require_same(self, other: "Plan") -> None:
        """Only the number of trials may change."""
        before, now = (plan.settings | {"model_name": plan.model_name} for plan in (self, other))
        changes = [
            f"{name} was {before.get(name, 'not narrowed')}, not {now[name]}"
            for name in now
            if name != "trials" and now[name] != before.get(name)
        ] or [f"the {part} differ" for part in self.data if self.data[part] != other.data[part]]
        if changes:
            raise InputError(
                f"This search cannot be resumed: {'; '.join(changes)}. "
                "Give it what it started with, or start a new search."
            )


@contextmanager
def parent_run(
    client: MlflowClient,
    plan: Plan,
    experiment: str | None,
    name: str,
    tags: Mapping[str, str],
    resume: str | None,
) -> Iterator[RunInfo]:
    """Resume a run, take over that of `mlflow run`, or start one, nested under any active run."""
    outer = mlflow.active_run()
    experiment_id: str | None
    if resume:
        experiment_id = client.get_run(resume).info.experiment_id
    elif experiment:
        experiment_id = _experiment_id(client, experiment)
    else:
        experiment_id = outer.info.experiment_id if outer else None
    with one_at_a_time():  # MLFLOW_EXPERIMENT_NAME may have to be created
        run = mlflow.start_run(
            resume, experiment_id, name, nested=outer is not None, tags={**tags, **plan.as_tags()}
        ).info
    status = "FAILED"
    try:
        if experiment_id not in (None, run.experiment_id):
            raise InputError(f"With `mlflow run`, give --experiment-name {experiment!r} instead.")
        yield run
        status = "FINISHED"
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            status = "KILLED"
        if not isinstance(error, InputError):
            error.add_note(f"{RESUME_NOTE}{run.run_id}")
        raise
    finally:
        _end(client, run, status)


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
    """Log what is not there yet: `mlflow run` has logged its parameters, spelled its own way."""
    settings = Settings.from_flat(plan.settings)
    reading = {
        "split_seed" if name == "seed" else name: without_passwords(str(value))[:_LONGEST_PARAM]
        for name, value in plan.loading.items()
    }
    params = (
        reading
        | {
            f"search/{name}" if name in settings.narrowing else name: value
            for name, value in plan.settings.items()
            if name != "point"
        }
        | {"data": without_passwords(source)}
    )
    if settings.search == "exact":
        del params["search"]  # MLflow's file store cannot hold both `search` and `search/k`
    taken = client.get_run(run_id).data.params
    client.log_batch(run_id, params=[p for p in as_params(params) if p.key not in taken])


def log_winner(client: MlflowClient, run_id: str, params: Mapping[str, Any], trials: int) -> None:
    """A parameter can never change, so where a name is taken, the winner's go under a prefix."""
    taken = client.get_run(run_id).data.params
    if any(taken.get(name, str(value)) != str(value) for name, value in params.items()):
        params = {f"best_of_{trials}/{name}": value for name, value in params.items()}
    client.log_batch(run_id, params=as_params(params))
