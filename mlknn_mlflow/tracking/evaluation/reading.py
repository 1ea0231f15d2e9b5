"""Build an `Evaluation` and its label names from a model or from its stored answers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models.evaluation import EvaluationDataset

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor.pipelines import StoredPipeline
from mlknn_mlflow.metrics import Evaluation, Predictions
from mlknn_mlflow.metrics.evaluation import evaluate
from mlknn_mlflow.metrics.scoring import label_probabilities, ranking_scores
from mlknn_mlflow.model.classifier import MultiLabelClassifier
from mlknn_mlflow.schema.labels import as_label_matrix
from mlknn_mlflow.tracking.evaluation.columns import LabelColumns, name_columns, read_columns

Output = dict[str, Any]
"""`labels`, and optionally `scores` and `probabilities`, in any form that `read_columns` takes."""


def read_evaluation(
    model: Any, dataset: EvaluationDataset, column: str | None, config: Mapping[str, Any]
) -> tuple[Evaluation, list[str]]:
    if not dataset.has_targets:
        raise InputError("A multilabel evaluation needs targets=.")
    known = [str(name) for name in config.get("label_names", ())]
    raw = _raw_model(model)
    if isinstance(raw, MultiLabelClassifier | StoredPipeline):
        return _native_evaluation(raw, dataset, known)
    truth, X = _read_targets(dataset, known), dataset.features_data
    if model is not None:
        answers = _ask(model, X, column, config.get("scores"))
    elif dataset.has_predictions:
        answers = {"labels": dataset.predictions_data, "scores": _column(X, config.get("scores"))}
    else:
        raise InputError("Give a model, or name the column of predictions with predictions=.")
    return _read_answers(truth, answers, known, config.get("threshold"))


def evaluate_pyfunc(
    model: Any, X: Any, Y: np.ndarray, label_names: list[str]
) -> tuple[Evaluation, list[str]]:
    """Evaluate a model of another flavor on labelled rows."""
    try:
        answers = _ask(model, X, None, None)
    except Exception as error:  # The other model's code can raise any kind of error.
        raise InputError(f"Its predict method fails: {str(error)[-200:]}") from error
    return _read_answers(LabelColumns(Y, label_names), answers, label_names, None)


def _read_answers(
    truth: LabelColumns, answers: Output, known: list[str], threshold: float | None
) -> tuple[Evaluation, list[str]]:
    parts = {"truth": truth} | {
        role: _read_answer(given, truth, known)
        for role, given in answers.items()
        if given is not None
    }
    parts = dict(zip(parts, name_columns(list(parts.values()), known), strict=True))
    return _aligned(parts, threshold)


def _raw_model(model: Any) -> Any:
    with suppress(AttributeError, NotImplementedError, MlflowException):
        return model.get_raw_model()
    return None


def _read_targets(dataset: EvaluationDataset, known: Sequence[str]) -> LabelColumns:
    truth = read_columns(dataset.labels_data, known)
    if not truth.are_indicators:
        raise InputError("The targets must be 0/1 values, or lists of labels.")
    return truth


def _read_answer(given: Any, truth: LabelColumns, known: Sequence[str]) -> LabelColumns:
    if getattr(given, "ndim", 0) == 1 and pd.api.types.is_float_dtype(given) and (given % 1).any():
        raise InputError("There is one score per row, but each label needs a score of its own.")
    cells = read_columns(given, known or truth.names or ())
    if len(cells.values) != len(truth.values):
        raise InputError(
            f"There are {len(truth.values):,} targets but {len(cells.values):,} answers."
        )
    return cells


def _native_evaluation(
    model: Any, dataset: EvaluationDataset, known: list[str]
) -> tuple[Evaluation, list[str]]:
    model_names = list(model.schema_.label_names)
    # The model was fitted on arrays without names.
    if model_names == [str(position) for position in range(len(known))]:
        model_names = known
    (truth,) = name_columns([_read_targets(dataset, known or model_names)], known or model_names)
    names = list(dict.fromkeys([*model_names, *(truth.names or ())]))
    asked = [*model.schema_.label_names, *names[len(model_names) :]]
    return evaluate(model, dataset.features_data, as_label_matrix(truth.under(names)), asked), names


def _ask(model: Any, X: Any, column: str | None, scores: str | None) -> Output:
    raw = _raw_model(model)
    answers = _split(model.predict(X.copy()), column, scores)
    if answers.get("scores") is None:
        answers["scores"] = ranking_scores(raw, X)
        if hasattr(raw, "decision_function"):
            answers["probabilities"] = label_probabilities(raw, X)
    return answers


def _split(output: Any, column: str | None, scores: str | None) -> Output:
    if isinstance(output, tuple) and len(output) == 2:
        return dict(zip(("labels", "scores"), output, strict=True))
    if isinstance(output, list) and output and all(isinstance(row, dict) for row in output):
        output = pd.DataFrame(output) if (column or "labels") in output[0] else output
    if not isinstance(output, dict | pd.DataFrame):
        return {"labels": output}
    if column is None and "labels" not in output:
        return {"labels": pd.DataFrame(output)}
    labels = _column(output, column or "labels")
    values = _column(output, scores) if scores else output.get("scores")
    if values is not None and any(isinstance(name, str) for row in labels for name in row):
        return _with_listed_scores(labels, values)
    return {"labels": labels, "scores": values}


def _with_listed_scores(labels: Any, scores: Any) -> Output:
    """Attach the scores of the listed labels. They give a ranking only if every row lists all."""
    rows = list(zip(labels, scores, strict=True))
    if any(isinstance(values, dict) or len(names) != len(values) for names, values in rows):
        return {"labels": labels, "scores": scores}
    if len({frozenset(names) for names, _ in rows}) > 1:
        return {"labels": labels}
    return {"labels": [dict(zip(*row, strict=True)) for row in rows]}


def _column(table: Any, name: str | None) -> Any:
    if name is not None and name not in table:
        raise InputError(f"There is no column {name!r} among {list(table)[:8]}.")
    return None if name is None else table[name]


def _aligned(
    parts: Mapping[str, LabelColumns], threshold: float | None
) -> tuple[Evaluation, list[str]]:
    """Align all parts by label name. A label that the model never mentions ranks last."""
    names = list(dict.fromkeys(name for part in parts.values() for name in part.names or ()))
    truth, predicted = as_label_matrix(parts["truth"].under(names)), parts["labels"]
    ranked = parts.get("scores", None if predicted.are_indicators else predicted)
    if ranked is None:
        return Evaluation(truth, Predictions.of(predicted.under(names) == 1)), names
    ranked = LabelColumns(ranked.values.astype(float), ranked.names)
    if not np.isfinite(ranked.values).all():
        raise InputError("The scores hold NaN or infinity. Every label needs a finite score.")
    scores = ranked.under(names, absent=ranked.values.min() - 1)
    are_shares = ranked.values.min() >= 0 and ranked.values.max() <= 1
    if threshold is None and predicted.are_indicators:
        chosen = predicted.under(names) == 1
    else:
        chosen = scores > (0.5 * are_shares if threshold is None else threshold)
    shares = parts.get("probabilities", ranked if are_shares else None)
    predictions = Predictions.of(chosen, scores, shares.under(names) if shares else None)
    return Evaluation(truth, predictions), names
