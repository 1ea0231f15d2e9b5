"""How a search shows in MLflow's UI: a saved view of its trials, and a chart of its progress."""

import json
import time

from mlflow import MlflowClient
from mlflow.entities import Metric, RunInfo

from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.tracking.store import repeat_if_cut
from mlknn_mlflow.tracking.trials import as_metrics
from mlknn_mlflow.tuning.search import Search

MAIN_METRICS = ("micro_f1", "macro_f1", "hamming_loss", "average_precision")
WORKFLOW = "workflowType=machine_learning"  # a fresh browser would get the pages on traces
_LEADING_COLUMNS = ("attributes.`Run Name`", "attributes.`Created`")
_SECONDS_BETWEEN_BATCHES = 5


def trials_page(experiment_id: str, run_id: str) -> str:
    return f"#/experiments/{experiment_id}/runs?{WORKFLOW}&viewStateShareKey={run_id}"


def save_view(client: MlflowClient, run: RunInfo, search: Search) -> None:
    """An address cannot choose columns. A view can, stored as the UI's Views menu stores it."""
    widths = _column_widths(search)
    state = {
        "searchFilter": f"tags.mlflow.parentRunId = '{run.run_id}'",
        "orderByKey": next(iter(widths)),
        "orderByAsc": not METRICS[search.settings.objective].higher_is_better,
        "selectedColumns": list(widths),
        "columnOrder": [*_LEADING_COLUMNS, *widths],
        "columnWidths": widths,
    }
    name = f"trials of {run.run_name} {run.run_id[:8]}"
    view = {"name": name, "createdAt": run.start_time, "state": json.dumps(state)}
    key = f"mlflow.sharedViewState.{run.run_id}"
    client.set_experiment_tag(run.experiment_id, key, json.dumps(view))


def _column_widths(search: Search) -> dict[str, int]:
    """The main metrics, the objective first; then the parameters, each learner's in its order."""
    objective, trials = search.settings.objective, search.board.ranked()
    metrics = [f"cv/{name}" for name in (objective, *MAIN_METRICS)]
    if any(trial.sample for trial in trials):
        metrics.insert(1, f"screening/{objective}")
    params = ["learner"] if len({trial.learner for trial in trials}) > 1 else []
    params += [name for trial in trials for name in trial.params if name != "cut_for"]
    widths = {f"metrics.`{name}`": 30 + 7 * len(name) for name in metrics}
    return widths | {f"params.`{name}`": 60 if len(name) == 1 else 115 for name in params}


class ProgressChart:
    """Each trial's objective and the best so far, on the parent run, with the trial as the step."""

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
        repeat_if_cut(self._client.log_batch, self._run_id, self._waiting)
        self._waiting, self._written_at = [], time.monotonic()
