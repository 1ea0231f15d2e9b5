"""The user's `extra_metrics`, called by the names of their parameters as MLflow calls them."""

import inspect
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import pandas as pd
from mlflow.metrics import MetricValue
from mlflow.models import EvaluationMetric

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import Evaluation


def with_extras(
    metrics: Mapping[str, float],
    extras: Sequence[EvaluationMetric],
    evaluation: Evaluation,
    names: list[str],
    columns: Mapping[str, Any],
) -> dict[str, float]:
    found = dict(metrics)
    for extra in extras:
        result = extra.eval_fn(*_arguments(extra, evaluation, names, found, columns))
        found |= _values(extra.name, result)
    return found


def _arguments(
    extra: EvaluationMetric,
    evaluation: Evaluation,
    names: list[str],
    found: dict[str, float],
    columns: Mapping[str, Any],
) -> list[Any]:
    candidates, chosen, scores, _ = evaluation.predictions
    predictions, targets = (
        candidates.as_matrix(chosen.astype(int)),
        evaluation.truth.toarray().astype(int),
    )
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
    parameters = inspect.signature(extra.eval_fn).parameters
    if len(parameters) == 2 and not parameters.keys() & offered.keys():  # MLflow's older form
        return [pd.DataFrame({"prediction": list(predictions), "target": list(targets)}), {**found}]
    for name, parameter in parameters.items():
        if name not in offered and parameter.default is parameter.empty:
            raise InputError(
                f"The metric {extra.name!r} asks for {name!r}. It can have predictions, targets, "
                "scores, label_names, metrics, or a column of the data."
            )
    return [offered.get(name, parameter.default) for name, parameter in parameters.items()]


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
