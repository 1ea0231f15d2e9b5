"""The results of `monitor` in MLflow.

Each check is a run that is tied to the model's version. The checks of one registered model share a
parent run, which repeats their figures step by step, so that MLflow draws each figure as a line.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self
from zlib import crc32

import mlflow
from mlflow import MlflowClient
from mlflow.entities import LoggedModelInput, RunInfo
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from mlknn_mlflow.data.later_rows import Traffic
from mlknn_mlflow.model.monitoring import Findings
from mlknn_mlflow.tracking import registry
from mlknn_mlflow.tracking.descriptions import as_markdown_text
from mlknn_mlflow.tracking.pages import write_note
from mlknn_mlflow.tracking.parent import Destination, new_run
from mlknn_mlflow.tracking.store import one_at_a_time, without_passwords
from mlknn_mlflow.tracking.trials import as_metrics, as_params

_SERIES_TAG = "mlknn.monitors"
_PREFIX, _SCORES = "monitor", "scores"  # The UI groups its charts by these.
_LONGEST_SUMMARY = 2_000


class MonitoredModel(NamedTuple):
    uri: str
    """Without an alias, which a promotion could move during the check."""
    name: str
    version: str | None = None
    model_id: str | None = None

    @classmethod
    def at(cls, client: MlflowClient, uri: str) -> Self:
        if registry.name_in(uri) is None:
            return cls(uri, without_passwords(Path(uri).name))
        name, version = registry.version_at(client, uri)
        uri = f"models:/{name}/{version}"
        return cls(uri, name, version, mlflow.models.get_model_info(uri).model_id)


def log_check(
    client: MlflowClient,
    model: MonitoredModel,
    traffic: Traffic,
    findings: Findings,
    metrics: Mapping[str, float],
    summary: str,
    experiment: str | None,
) -> RunInfo:
    figures = {"rows": traffic.X.shape[0], "broken_columns": len(findings.problems)}
    figures |= findings.figures
    params = {"model_uri": without_passwords(model.uri), "data": traffic.name}
    params |= {"model_name": model.name, "model_version": model.version or ""}

    name = f"monitor {traffic.name}"
    with new_run(client, Destination(experiment, None, name, {"status": findings.status})) as run:
        client.log_batch(run.run_id, params=as_params(_not_yet_logged(client, run, params)))
        with one_at_a_time():  # Two checks at the same time must not start two series.
            series = _series(client, run.experiment_id, model)
            step = len(client.get_metric_history(series, f"{_PREFIX}/rows"))
            version = {"version": int(model.version)} if model.version else {}
            client.log_batch(
                series,
                as_metrics(_PREFIX, figures | version, step) + as_metrics(_SCORES, metrics, step),
            )
        client.set_tag(run.run_id, MLFLOW_PARENT_RUN_ID, series)
        client.log_batch(run.run_id, as_metrics(_PREFIX, figures) + as_metrics(_SCORES, metrics))
        if model.model_id:
            client.log_inputs(run.run_id, models=[LoggedModelInput(model.model_id)])
        client.log_dict(run.run_id, findings._asdict(), "findings.json")
        note = as_markdown_text(summary, _LONGEST_SUMMARY, 2 * _LONGEST_SUMMARY)
        write_note(client, run.run_id, note)
        write_note(client, series, f"The latest check, of {as_markdown_text(traffic.name)}: {note}")
        client.set_tag(series, "status", findings.status)
    return run


def _not_yet_logged(client: MlflowClient, run: RunInfo, params: dict[str, str]) -> dict[str, str]:
    """Keep the parameters that the run does not have yet.

    `mlflow run` has logged its parameters already, and a parameter cannot be changed.
    """
    logged = client.get_run(run.run_id).data.params
    return {name: value for name, value in params.items() if value and name not in logged}


def _series(client: MlflowClient, experiment_id: str, model: MonitoredModel) -> str:
    """Find or create the parent run. Its tag holds a hash, since a name would have to be quoted."""
    key = f"{crc32((model.name if model.version else model.uri).encode(errors='replace')):08x}"
    if found := client.search_runs([experiment_id], f"tags.{_SERIES_TAG} = '{key}'", max_results=1):
        return found[0].info.run_id
    run = client.create_run(
        experiment_id, tags={_SERIES_TAG: key}, run_name=f"monitoring of {model.name}"
    )
    client.set_terminated(run.info.run_id)
    return run.info.run_id
