"""Handle one call of `mlflow.models.evaluate`: compute, log and return the result."""

import inspect
import logging
import math
import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.metrics import MetricValue
from mlflow.models import EvaluationArtifact, EvaluationMetric, EvaluationResult
from mlflow.models.evaluation import EvaluationDataset

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import Evaluation, metrics_of
from mlknn_mlflow.metrics.intervals import intervals
from mlknn_mlflow.report.evaluation import add_evaluation
from mlknn_mlflow.report.page import Report
from mlknn_mlflow.tracking.evaluation.reading import read_evaluation
from mlknn_mlflow.tracking.reports import log_report

_logger = logging.getLogger(__name__)


class TextArtifact(EvaluationArtifact):
    def _save(self, output_artifact_path: str) -> None:
        Path(output_artifact_path).write_text(self.content, encoding="utf-8")

    def _load_content_from_file(self, local_artifact_path: str) -> str:
        return Path(local_artifact_path).read_text(encoding="utf-8")


class TableArtifact(EvaluationArtifact):
    def _save(self, output_artifact_path: str) -> None:
        self.content.to_json(output_artifact_path, orient="split", index=False)

    def _load_content_from_file(self, local_artifact_path: str) -> pd.DataFrame:
        return pd.read_json(local_artifact_path, orient="split", dtype={"label": str})


def evaluate(
    *,
    dataset: EvaluationDataset,
    run_id: str,
    evaluator_config: Mapping[str, Any],
    model: Any = None,
    model_id: str | None = None,
    predictions: str | None = None,
    extra_metrics: Sequence[EvaluationMetric] | None = None,
    custom_artifacts: Any = None,
    **_: Any,
) -> EvaluationResult:
    if custom_artifacts:
        _logger.warning("The multilabel evaluator does not run custom_artifacts.")
    evaluation, names = read_evaluation(model, dataset, predictions, evaluator_config)
    predicted, relevant = evaluation.by_label.predicted, evaluation.by_label.relevant
    if predicted.any() and not predicted[relevant > 0].any():
        _logger.warning(
            "No predicted label occurs among the targets. Check that both use the same names."
        )
    X = dataset.features_data
    columns = dict(X.items()) if isinstance(X, pd.DataFrame) else {}
    metrics = _with_extras(metrics_of(evaluation), extra_metrics or (), evaluation, names, columns)
    report = Report("Multi-label evaluation", [], [])
    add_evaluation(report, evaluation, names, metrics, intervals(evaluation, metrics))

    prefix = evaluator_config.get("metric_prefix", "")
    logged = {prefix + name: value for name, value in metrics.items() if not math.isnan(value)}
    # With a model id, MLflow itself logs the metrics to the run and to the model.
    if model_id is None:
        mlflow.log_metrics(logged, run_id=run_id)
    return EvaluationResult(logged, _artifacts(report, run_id, prefix), run_id)


def _artifacts(report: Report, run_id: str, prefix: str) -> dict[str, EvaluationArtifact]:
    prefix = re.sub(
        r"[^\w-]", "_", prefix
    )  # A slash would make a subfolder, where MLflow would not find the files.
    artifacts: dict[str, EvaluationArtifact] = {
        Path(name).stem: TextArtifact(mlflow.get_artifact_uri(name), text)
        for name, text in log_report(mlflow.MlflowClient(), run_id, report, prefix).items()
    }
    for name, table in report.tables.items():
        uri = mlflow.get_artifact_uri(f"{prefix}{name}.json")
        artifacts[prefix + name] = TableArtifact(uri, table)
    return artifacts


def _with_extras(
    metrics: Mapping[str, float],
    extras: Sequence[EvaluationMetric],
    evaluation: Evaluation,
    names: list[str],
    columns: Mapping[str, Any],
) -> dict[str, float]:
    found = dict(metrics)
    for extra in extras:
        arguments = _arguments(extra, evaluation, names, found, columns)
        result = extra.eval_fn(*arguments.args, **arguments.kwargs)
        found |= _values(extra.name, result)
    return found


def _arguments(
    extra: EvaluationMetric,
    evaluation: Evaluation,
    names: list[str],
    found: dict[str, float],
    columns: Mapping[str, Any],
) -> inspect.BoundArguments:
    candidates, chosen, scores, _ = evaluation.predictions
    predictions, targets = (
        candidates.as_matrix(chosen.astype(int)),
        evaluation.truth.toarray().astype(int),
    )
    # A label that is not a candidate gets a score below all others.
    offered = {
        **columns,
        "predictions": predictions,
        "targets": targets,
        "scores": None
        if scores is None
        else candidates.as_matrix(scores, scores.min(initial=0) - 1),
        "label_names": names,
        "metrics": {name: MetricValue(aggregate_results={name: found[name]}) for name in found},
    }
    signature = inspect.signature(extra.eval_fn)
    parameters = {
        name: each
        for name, each in signature.parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    # This is MLflow's older signature for a custom metric.
    if len(parameters) == 2 and not parameters.keys() & offered.keys():
        table = pd.DataFrame({"prediction": list(predictions), "target": list(targets)})
        return signature.bind(table, {**found})
    for name, parameter in parameters.items():
        if name not in offered and parameter.default is parameter.empty:
            raise InputError(
                f"The metric {extra.name!r} asks for {name!r}. Its parameters may be named "
                "predictions, targets, scores, label_names, metrics, or after a column of the data."
            )
    values = {name: offered.get(name, parameter.default) for name, parameter in parameters.items()}
    return inspect.BoundArguments(signature, OrderedDict(values))


def _values(name: str, result: Any) -> dict[str, float]:
    if isinstance(result, Real):
        return {name: float(result)}
    if not isinstance(result, MetricValue):
        raise InputError(f"The metric {name!r} must return a number or a MetricValue.")
    return {
        name if part == name else f"{name}/{part}": float(value)
        for part, value in (result.aggregate_results or {}).items()
        if value is not None
    }
