"""`compare`: two models on the rows that neither was trained on, and the labels that both know."""

import os
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data import load_labelled, load_whole, take_rows
from mlknn_mlflow.data.duplicates import components, equal_links
from mlknn_mlflow.data.later_rows import Labelled
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.selection import Spec
from mlknn_mlflow.metrics import METRICS, Evaluation, metric_named
from mlknn_mlflow.metrics.evaluation import by_name, evaluate
from mlknn_mlflow.metrics.intervals import Comparison, paired_comparison
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.classifier import objective_of
from mlknn_mlflow.model.mlknn import MLkNNClassifier
from mlknn_mlflow.schema.identity import key_hashes
from mlknn_mlflow.schema.labels import as_label_matrix
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.tracking.evaluation.reading import evaluate_pyfunc
from mlknn_mlflow.wording import counted
from mlknn_mlflow.workflows.known_rows import TableRows, find_known_rows
from mlknn_mlflow.workflows.recipes import is_ours, load_any

_MANY_NEAR_COPIES = 0.2


def compare(
    model_uri: str | os.PathLike[str],
    other_uri: str | os.PathLike[str],
    data: Any,
    *,
    labels: Spec | None = None,
    objective: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
) -> Comparison:
    """Compare two models on those of the labelled rows that neither was trained on.

    Parameters
    ----------
    model_uri, other_uri : str or path
        Any two MLflow models that give labels.
    data : str, path or DataFrame
        Labelled rows with the columns of both models. A set's name gives its test rows.
    labels : str or list of str, optional
        The label columns, if they are not those of training.
    objective : str, optional
        The metric to compare by. By default, the one that the second model was tuned for.
    separator, encoding, header : optional
        As for `load_dataset`.

    Returns
    -------
    Comparison
        Its `outcome` says how the first model does: "better", "worse", "tie", or "none" if the
        rows cannot tell.
    """
    first, second = load_any(model_uri), load_any(other_uri)
    metric = objective or objective_of(second, objective_of(first, "micro_f1"))
    metric_named(metric)
    reading: dict[str, Any] = {"separator": separator, "encoding": encoding, "header": header}
    if ours := [model for model in (first, second) if is_ours(model)]:
        schema = ours[0].schema_
        rows = load_labelled(data, schema, labels, **reading)
    else:
        whole = load_whole(data, labels, **reading)
        rows, schema = (
            Labelled(whole.X, whole.labels, whole.label_names, whole.others),
            whole.schema,
        )
    every_row = np.ones(rows.X.shape[0], dtype=bool)
    table = TableRows(rows.X, rows.labels, rows.label_names, schema, rows.others, every_row)
    return compare_models(first, second, table, metric)


def compare_models(first: Any, second: Any, table: TableRows, metric: str) -> Comparison:
    """Compare two models on the rows that are new to both.

    A model may also be a pyfunc of another flavor, whose training rows are not known.
    """
    try:
        rows, groups = _new_to_both([model for model in (first, second) if is_ours(model)], table)
        if not len(rows):
            reason = "one of the two was trained on every test row, or on its id or group"
            return Comparison(
                "none",
                metric,
                reason=reason if table.candidates.any() else "there are no test rows",
            )
        names = _shared_labels([first, second], table.label_names)
        place_of = {name: place for place, name in enumerate(table.label_names)}
        truth = as_label_matrix(table.labels[rows][:, [place_of[name] for name in names]])
        ours, theirs = (_evaluate(model, table, rows, truth, names) for model in (first, second))
    except InputError as error:
        return Comparison(
            "none", metric, reason=f"one of the two cannot score these rows. {error.for_logs}"
        )
    if METRICS[metric].reads == "scores" and not (ours.has_scores and theirs.has_scores):
        metric = "micro_f1"
    comparison = paired_comparison(ours, theirs, metric, groups[rows])
    reasons = [comparison.reason]
    if not (is_ours(first) and is_ours(second)):
        reasons.append("a model of another flavor may have been trained on these rows")
    if left_out := len(table.label_names) - len(names):
        reasons.append(f"this leaves out {counted(left_out, 'label')} that one of the two lacks")
    return comparison._replace(reason="; ".join(reasons))


def _new_to_both(
    models: list[MultiLabelClassifier], table: TableRows
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the rows that neither model has seen, and every row's group."""
    n_rows = len(table.candidates)
    marks = [table.hashes(model.schema_.group_column) for model in models]
    marks.append(None if table.groups is None else key_hashes(pd.Series(table.groups)))
    groups = components(
        n_rows, *(equal_links(each, each != 0) for each in marks if each is not None)
    )
    seen = np.zeros(n_rows, dtype=bool)
    for model in models:
        seen |= _seen_by(model, table)
    is_new = table.candidates & ~np.isin(groups, groups[seen])
    for model in models:
        is_new[is_new] = ~_near_training_rows(model, table, np.flatnonzero(is_new))
    return np.flatnonzero(is_new), groups


def _seen_by(model: MultiLabelClassifier, table: TableRows) -> np.ndarray:
    trained, known = model.training_rows_, find_known_rows(model, table)
    seen = trained.knows(known.content)
    if known.by_id:
        seen |= known.is_known
    groups = table.hashes(model.schema_.group_column)
    if trained.groups is not None and groups is not None:
        seen |= np.isin(groups, trained.groups[trained.groups != 0])
    return seen


def _near_training_rows(model: Any, table: TableRows, rows: np.ndarray) -> np.ndarray:
    """Find the near-duplicates of the model's training rows, if there are many.

    An export may change every row a little, for example with a prefix. Without ids, all rows would
    then seem new.
    """
    repeats = model.training_rows_.repeats
    is_natural = repeats is not None and repeats.mean() > 0.1
    if len(rows) and isinstance(model, MLkNNClassifier) and not is_natural:
        near = model.near_training_rows(take_rows(table.features_for(model), rows))
        if near.mean() > _MANY_NEAR_COPIES:
            return near
    return np.zeros(len(rows), dtype=bool)


def _shared_labels(models: list[Any], names: list[str]) -> list[str]:
    for model in filter(is_ours, models):
        known = set(map(name_key, model.schema_.label_names))
        names = [name for name in names if name_key(name) in known]
    if not names:
        raise InputError("They have no label in common with each other and the table.")
    return names


def _evaluate(
    model: Any, table: TableRows, rows: np.ndarray, truth: sparse.csr_array, names: list[str]
) -> Evaluation:
    if is_ours(model):
        return evaluate(model, take_rows(table.features_for(model), rows), truth, names)
    X = take_rows(table.X, rows)
    if table.schema.named and not sparse.issparse(X):
        X = pd.DataFrame(X, columns=table.schema.feature_names)
        X = X.astype(dict.fromkeys(X.select_dtypes("category"), "str"))
    whole, model_names = evaluate_pyfunc(model, X, table.labels[rows].toarray(), table.label_names)
    return Evaluation(truth, by_name(whole.predictions, model_names, names))
