"""Set up MLflow's UI for a search: saved views of the runs, and a chart of the progress."""

import json
import time
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, RunInfo

from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.report.search import MAIN_METRICS
from mlknn_mlflow.tracking.parent import IS_SEARCH
from mlknn_mlflow.tracking.store import repeat_if_disconnected
from mlknn_mlflow.tracking.trials import as_metrics
from mlknn_mlflow.tracking.winners import WINNER_TAG
from mlknn_mlflow.tuning.search import Search

SEARCHES_VIEW = "searches"
_NAME_COLUMN, _TIME_COLUMN = "attributes.`Run Name`", "attributes.`Created`"
_SECONDS_BETWEEN_BATCHES = 5


def save_views(client: MlflowClient, run: RunInfo, search: Search) -> None:
    """Save views in the way that the UI's Views menu does, because a link cannot choose columns."""
    objective, widths = search.settings.objective, _column_widths(search)
    trials = {
        "searchFilter": f"tags.mlflow.parentRunId = '{run.run_id}'",
        "orderByKey": next(iter(widths)),
        "orderByAsc": not METRICS[objective].higher_is_better,
    }
    _save_view(client, run, run.run_id, f"trials of {run.run_name}", widths, trials)
    scores = [f"test/{name}" for name in (objective, "micro_f1", "macro_f1")] + [f"cv/{objective}"]
    widths = _metric_widths(scores) | {f"tags.`{WINNER_TAG}`": 400}
    _save_view(client, run, SEARCHES_VIEW, "all searches", widths, {"searchFilter": IS_SEARCH})


def _save_view(
    client: MlflowClient,
    run: RunInfo,
    key: str,
    name: str,
    widths: dict[str, int],
    rows: dict[str, Any],
) -> None:
    state = rows | {
        "selectedColumns": list(widths),
        "columnOrder": [_NAME_COLUMN, _TIME_COLUMN, *widths],
        "columnWidths": {_NAME_COLUMN: 250} | widths,
    }
    view = {"name": name, "createdAt": run.start_time, "state": json.dumps(state)}
    client.set_experiment_tag(run.experiment_id, f"mlflow.sharedViewState.{key}", json.dumps(view))


def _metric_widths(keys: list[str]) -> dict[str, int]:
    return {f"metrics.`{key}`": 30 + 7 * len(key) for key in keys}


def _column_widths(search: Search) -> dict[str, int]:
    """List the columns with their widths: the objective, the other main metrics, the parameters."""
    objective, trials = search.settings.objective, search.board.ranked()
    metrics = [f"cv/{name}" for name in (objective, *MAIN_METRICS)]
    if any(trial.sample for trial in trials):
        metrics.insert(1, f"screening/{objective}")
    params = ["learner"] if len({trial.learner for trial in trials}) > 1 else []
    params += [name for trial in trials for name in trial.params if name != "cut_for"]
    widths = _metric_widths(metrics)
    return widths | {f"params.`{name}`": 60 if len(name) == 1 else 115 for name in params}


class ProgressChart:
    """Log each trial's objective and the best one so far to the parent run, step by step."""

    def __init__(self, client: MlflowClient, run_id: str, search: Search) -> None:
        self._client, self._run_id, self._search = client, run_id, search
        self._objective = search.settings.objective
        logged = client.get_metric_history(run_id, f"progress/best_{self._objective}")
        self._first_step = max((point.step for point in logged), default=-1) + 1
        self._waiting: list[Metric] = []
        self._written_at = time.monotonic()

    def add_latest(self) -> None:
        latest, best = self._search.trials[-1], self._search.leader
        if latest.number >= self._first_step:
            values = {
                prefix + self._objective: trial.scores.mean[self._objective]
                for prefix, trial in (("", latest), ("best_", best))
            }
            self._waiting += as_metrics("progress", values, latest.number)
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_BATCHES:
            self.write()

    def write(self) -> None:
        repeat_if_disconnected(self._client.log_batch, self._run_id, self._waiting)
        self._waiting, self._written_at = [], time.monotonic()
