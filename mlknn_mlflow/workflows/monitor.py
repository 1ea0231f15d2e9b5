"""`monitor`: whether the rows that a model gets are still like those that it was trained on."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from mlknn_mlflow.data import take_rows
from mlknn_mlflow.data.later_rows import Traffic, load_traffic
from mlknn_mlflow.flavor.model_folder import load_model
from mlknn_mlflow.inspection.selection import Spec
from mlknn_mlflow.metrics import metrics_of
from mlknn_mlflow.metrics.evaluation import evaluate
from mlknn_mlflow.model.monitoring import Findings, Monitor, overlap_note
from mlknn_mlflow.schema.rows import sample_positions
from mlknn_mlflow.schema.summary import SAMPLE_ROWS
from mlknn_mlflow.tracking.monitoring import MonitoredModel, log_check
from mlknn_mlflow.tracking.store import connect


class ColumnStatus(NamedTuple):
    name: str
    problem: str | None


@dataclass(frozen=True, repr=False)
class MonitorResult:
    """What `monitor` found in one table.

    Attributes
    ----------
    rows : int
    columns : list of (name, problem)
        Every feature column, with its problem in words, or None.
    label_problem : str or None
        What is wrong with the table's labels, if it has any.
    drift : list of str
        How valid rows differ from the training rows. It is empty if there is a problem.
    unchecked : list of str
        What could not be checked, and why.
    metrics : dict
        Every metric, if the table has labels.
    run_id, experiment_id : str
        Of the run that holds this result.
    """

    rows: int
    columns: list[ColumnStatus]
    label_problem: str | None
    drift: list[str]
    unchecked: list[str]
    metrics: dict[str, float]
    run_id: str
    experiment_id: str
    summary: str
    """The findings and their remedy in one line."""

    @property
    def has_problem(self) -> bool:
        """Whether a column or the labels are broken. Drift is no problem in this sense."""
        return bool(self.label_problem or any(column.problem for column in self.columns))

    def __repr__(self) -> str:
        return "\n".join([self.summary, *self.unchecked])


def monitor(
    model_uri: str | os.PathLike[str],
    data: Any,
    *,
    labels: Spec | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
    experiment: str | None = None,
) -> MonitorResult:
    """Check a table for broken columns and for drift, and log the result to MLflow.

    Parameters
    ----------
    model_uri : str or path
        Such as `models:/mlknn-photos@champion`.
    data : str, path, DataFrame or array
        Rows that the model has answered, or is to answer. If they have labels, they are scored.
    labels : str or list of str, optional
        The label columns, if they are not those of training.
    separator, encoding, header : optional
        As for `load_dataset`.
    experiment : str, optional
        Where to log the run. By default, in MLflow's current experiment.

    Returns
    -------
    MonitorResult
    """
    client = connect()
    monitored = MonitoredModel.at(client, str(model_uri))
    model = load_model(monitored.uri)
    reading: dict[str, Any] = {"separator": separator, "encoding": encoding, "header": header}
    traffic = load_traffic(data, model.schema_, labels, **reading)
    findings, metrics = _check(model, traffic)

    n_rows = traffic.X.shape[0]
    summary = findings.warning or f"No problem and no drift was found in {n_rows:,} rows."
    if findings.status == "unchecked":
        summary = "The columns could not be checked."
    run = log_check(client, monitored, traffic, findings, metrics, summary, experiment)
    return MonitorResult(
        rows=n_rows,
        columns=[
            ColumnStatus(name, findings.problems.get(name)) for name in model.schema_.feature_names
        ],
        label_problem=findings.label_problem,
        drift=findings.drift,
        unchecked=findings.unchecked,
        metrics=metrics,
        run_id=run.run_id,
        experiment_id=run.experiment_id,
        summary=summary,
    )


def _check(model: Any, traffic: Traffic) -> tuple[Findings, dict[str, float]]:
    watcher, X = Monitor(model), traffic.X
    watcher.add_rows(X)
    if traffic.unreadable:  # The model would refuse these rows, so there is nothing to score.
        return watcher.findings(unreadable=traffic.unreadable), {}
    if traffic.labels is None:
        sample = take_rows(X, sample_positions(X.shape[0], SAMPLE_ROWS))
        predictions = model.predictions(sample)
        watcher.add_predictions(predictions.candidates.labels[predictions.chosen], sample.shape[0])
        return watcher.findings(), {}

    evaluation = evaluate(model, X, traffic.labels, traffic.label_names)
    findings = watcher.findings(evaluation)
    if note := overlap_note(model, X):
        findings.unchecked.append(note)
    return findings, metrics_of(evaluation)
