"""Write the trials of a search as child runs, and read them back."""

import json
import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunInfo, ViewType

from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.model.config import default_parameters
from mlknn_mlflow.report.page import PAGE
from mlknn_mlflow.tracking.pages import NOTE_TAG, artifact_page
from mlknn_mlflow.tracking.store import repeat_if_disconnected
from mlknn_mlflow.tuning.trials import CrossValidated, Trial

_MOST_PENDING = 4
_FOLDS_TAG = "mlknn.folds"
_MOST_STORED_FOLDS = 200  # Their scores must fit in one tag.
_SETTINGS = ("search", "dates")  # These parameters are the same in every trial of a search.


def as_metrics(prefix: str, values: Mapping[str, float], step: int = 0) -> list[Metric]:
    """Convert values to MLflow metrics, and leave out those that are undefined."""
    now = int(time.time() * 1000)
    return [
        Metric(f"{prefix}/{name}".lstrip("/"), value, now, step)
        for name, value in values.items()
        if not math.isnan(value)
    ]


def _prefix(sample: int | None) -> str:
    return "screening" if sample else "cv"


def trial_metrics(trial: Trial, objective: str) -> list[Metric]:
    spread = {objective: trial.scores.spread[objective]}
    return as_metrics(_prefix(trial.sample), trial.scores.mean) + as_metrics("cv_std", spread)


def as_params(values: Mapping[str, Any]) -> list[Param]:
    return [Param(name, str(value)) for name, value in values.items() if value is not None]


def trial_params(trial: Trial) -> dict[str, str]:
    """Return a trial's parameters with defaults, because MLflow's charts misplace missing ones."""
    defaults = default_parameters(trial.learner)
    params = {name: value for name, value in defaults.items() if name not in _SETTINGS}
    params |= {"learner": trial.learner} | trial.params
    return {name: str(value) for name, value in params.items() if value is not None}


class TrialLog:
    """Write child runs on a separate thread, while the next trial is computed."""

    def __init__(self, client: MlflowClient, parent: RunInfo, objective: str) -> None:
        self._client, self._parent, self._objective = client, parent, objective
        self._writer = ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()
        report = artifact_page(parent.experiment_id, parent.run_id, PAGE)
        self._note = f"One trial of a search. Once that has ended, [read its report]({report})."
        self._broken = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._writer:
            self._wait_until(pending=0)

    def add(self, trial: Trial) -> None:
        """Queue a trial, or raise the error of an earlier trial that could not be written."""
        self._pending.append(self._writer.submit(self._write_in_turn, trial, time.time()))
        self._wait_until(_MOST_PENDING)

    def _wait_until(self, pending: int) -> None:
        while len(self._pending) > pending or (self._pending and self._pending[0].done()):
            self._pending.popleft().result()

    def _write_in_turn(self, trial: Trial, ended: float) -> None:
        """Write a trial unless an earlier one failed, so that stored trials stay consecutive."""
        if not self._broken:
            self._broken = True
            self._write(trial, ended)
            self._broken = False

    def _write(self, trial: Trial, ended: float) -> None:
        tags = {
            "mlflow.parentRunId": self._parent.run_id,
            "trial": str(trial.number),
            # The tag keeps the types of the values, which MLflow's parameters lose.
            "mlknn.point": json.dumps(trial.params),
            NOTE_TAG: self._note,
        }
        if len(trial.scores.folds) <= _MOST_STORED_FOLDS:
            by_fold = [fold[self._objective] for fold in trial.scores.folds]
            tags[_FOLDS_TAG] = json.dumps({self._objective: by_fold})
        name = f"classic ML-kNN: {trial.name}" if trial.is_classic else trial.name
        run_id = repeat_if_disconnected(
            self._client.create_run,
            self._parent.experiment_id,
            start_time=int((ended - trial.seconds) * 1000),
            tags=tags | ({"error": trial.error[:5000]} if trial.error else {}),
            run_name=f"#{trial.number} {name}",
        ).info.run_id
        repeat_if_disconnected(
            self._client.log_batch,
            run_id,
            trial_metrics(trial, self._objective),
            as_params(trial_params(trial) | {"screening_rows": trial.sample}),
            synchronous=True,
        )
        status = "FAILED" if trial.error else "FINISHED"
        repeat_if_disconnected(self._client.set_terminated, run_id, status, int(ended * 1000))


def _children(
    client: MlflowClient, parent: RunInfo, condition: str = "", view: int = ViewType.ACTIVE_ONLY
) -> Iterator[Run]:
    query, token = f"tags.mlflow.parentRunId = '{parent.run_id}' {condition}", None
    while True:
        page = client.search_runs([parent.experiment_id], query, view, page_token=token)
        yield from page
        if not (token := page.token):
            return


def close_stale_children(client: MlflowClient, parent: RunInfo) -> None:
    """End the half-written child runs that a killed process or a repeated request left behind."""
    for run in list(_children(client, parent, "AND status = 'RUNNING'")):
        client.set_terminated(run.info.run_id, "KILLED")


def read_trials(client: MlflowClient, parent: RunInfo) -> list[Trial]:
    """Read the completely written trials in order, including those whose runs were deleted."""
    runs = [
        run
        for run in _children(client, parent, view=ViewType.ALL)
        if run.info.status in ("FINISHED", "FAILED") and "mlknn.point" in run.data.tags
    ]
    runs.sort(key=lambda run: int(run.data.tags["trial"]))
    # The trials are renumbered, because `mlflow gc` may have removed some of them.
    for number, run in enumerate(runs):
        if (old := run.data.tags["trial"]) != str(number) and run.info.lifecycle_stage == "active":
            client.set_tag(run.info.run_id, "trial", number)
            name = run.info.run_name.replace(f"#{old}", f"#{number}")
            client.update_run(run.info.run_id, name=name)
    return [_read_trial(run, number) for number, run in enumerate(runs)]


def _read_trial(run: Run, number: int) -> Trial:
    tags, logged = run.data.tags, run.data.metrics
    sample = int(run.data.params.get("screening_rows", 0)) or None
    mean, spread = (
        {name: logged.get(f"{prefix}/{name}", math.nan) for name in METRICS}
        for prefix in (_prefix(sample), "cv_std")
    )
    by_metric = json.loads(tags.get(_FOLDS_TAG, "{}"))
    folds = [{name: score} for name, scores in by_metric.items() for score in scores]
    return Trial(
        number=number,
        learner=run.data.params["learner"],
        params=json.loads(tags["mlknn.point"]),
        scores=CrossValidated(mean, spread, folds),
        seconds=(run.info.end_time - run.info.start_time) / 1000,
        error=tags.get("error"),
        sample=sample,
    )
