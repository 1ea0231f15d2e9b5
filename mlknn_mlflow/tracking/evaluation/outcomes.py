"""From a model or its stored answers to an `Outcome`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models.evaluation import EvaluationDataset

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators.scoring import judge_by_name
from mlknn_mlflow.metrics.outcome import Outcome
from mlknn_mlflow.metrics.scorers import label_probabilities, ranking_scores
from mlknn_mlflow.tracking.evaluation.cells import Cells, name_columns, read_cells

Answers = dict[str, Any]
"""`labels`, and perhaps `scores` and `probabilities`, each in any form that `read_cells` takes."""


def outcome_of(model: Any, X: Any, Y: np.ndarray, label_names: Sequence[str]) -> Outcome:
    """What one of our own models makes of labelled rows."""
    return Outcome(label_names, Y == 1, *judge_by_name(model, X, label_names))


def read_outcome(
    model: Any, dataset: EvaluationDataset, column: str | None, config: Mapping[str, Any]
) -> Outcome:
    if not dataset.has_targets:
        raise InputError("A multilabel evaluation needs targets=.")
    known = [str(name) for name in config.get("label_names", ())]
    raw = _raw_model(model)
    if hasattr(raw, "judge"):
        return _own_outcome(raw, dataset, known)
    truth, X = _read_targets(dataset, known), dataset.features_data
    if model is not None:
        answers = _ask(model, X, column, config.get("scores"))
    elif dataset.has_predictions:
        answers = {"labels": dataset.predictions_data, "scores": _column(X, config.get("scores"))}
    else:
        raise InputError("Give a model, or name the column of predictions with predictions=.")
    return _read_answers(truth, answers, known, config.get("threshold"))


def outcome_of_pyfunc(model: Any, X: Any, Y: np.ndarray, label_names: list[str]) -> Outcome:
    """What a model of another flavor makes of labelled rows."""
    try:
        answers = _ask(model, X, None, None)
    except Exception as error:  # its code can fail in any way
        raise InputError(f"Its predict fails: {str(error)[-200:]}") from error
    return _read_answers(Cells(Y, label_names), answers, label_names, None)


def _read_answers(
    truth: Cells, answers: Answers, known: list[str], threshold: float | None
) -> Outcome:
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


def _read_targets(dataset: EvaluationDataset, known: Sequence[str]) -> Cells:
    truth = read_cells(dataset.labels_data, known)
    if not truth.are_indicators:
        raise InputError("The targets must be 0/1 values, or lists of labels.")
    return truth


def _read_answer(given: Any, truth: Cells, known: Sequence[str]) -> Cells:
    if getattr(given, "ndim", 0) == 1 and pd.api.types.is_float_dtype(given) and (given % 1).any():
        raise InputError("There is one score per row, but each label needs a score of its own.")
    cells = read_cells(given, known or truth.names or ())
    if len(cells.values) != len(truth.values):
        raise InputError(
            f"There are {len(truth.values):,} targets but {len(cells.values):,} answers."
        )
    return cells


def _own_outcome(model: Any, dataset: EvaluationDataset, known: list[str]) -> Outcome:
    own = list(model.schema_.label_names)
    if own == [str(position) for position in range(len(known))]:  # it was fitted on bare arrays
        own = known
    (truth,) = name_columns([_read_targets(dataset, known or own)], known or own)
    names = list(dict.fromkeys([*own, *(truth.names or ())]))
    asked = [*model.schema_.label_names, *names[len(own) :]]
    return Outcome(
        names, truth.under(names) == 1, *judge_by_name(model, dataset.features_data, asked)
    )


def _ask(model: Any, X: Any, column: str | None, scores: str | None) -> Answers:
    raw = _raw_model(model)
    answers = _split(model.predict(X.copy()), column, scores)
    if answers.get("scores") is None:
        answers["scores"] = ranking_scores(raw, X)
        if hasattr(raw, "decision_function"):
            answers["probabilities"] = label_probabilities(raw, X)
    return answers


def _split(output: Any, column: str | None, scores: str | None) -> Answers:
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
        return _with_own_scores(labels, values)
    return {"labels": labels, "scores": values}


def _with_own_scores(labels: Any, scores: Any) -> Answers:
    """Scores of the listed labels alone rank nothing, unless every row lists them all."""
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


def _aligned(parts: Mapping[str, Cells], threshold: float | None) -> Outcome:
    """A label that the model never mentions ranks last, and is never chosen."""
    names = list(dict.fromkeys(name for part in parts.values() for name in part.names or ()))
    truth, said = parts["truth"].under(names) == 1, parts["labels"]
    ranked = parts.get("scores", None if said.are_indicators else said)
    if ranked is None:
        return Outcome(names, truth, said.under(names) == 1)
    ranked = Cells(ranked.values.astype(float), ranked.names)
    if not np.isfinite(ranked.values).all():
        raise InputError("The scores hold NaN or infinity. Every label needs a finite score.")
    scores = ranked.under(names, absent=ranked.values.min() - 1)
    are_shares = ranked.values.min() >= 0 and ranked.values.max() <= 1
    if threshold is None and said.are_indicators:
        chosen = said.under(names) == 1
    else:
        chosen = scores > (0.5 * are_shares if threshold is None else threshold)
    shares = parts.get("probabilities", ranked if are_shares else None)
    return Outcome(names, truth, chosen, scores, shares.under(names) if shares else None)
