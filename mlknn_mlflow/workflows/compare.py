"""`compare`: two models side by side on labelled rows."""

import os
from typing import Any

import numpy as np

from mlknn_mlflow.data import load_labelled, load_whole
from mlknn_mlflow.data.later_rows import Labelled
from mlknn_mlflow.inspection.selection import Spec
from mlknn_mlflow.metrics import metric_named
from mlknn_mlflow.metrics.comparison import Contest
from mlknn_mlflow.model.classifier import objective_of
from mlknn_mlflow.workflows.contest import hold_contest
from mlknn_mlflow.workflows.models import is_ours, load_any
from mlknn_mlflow.workflows.table_rows import TableRows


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
) -> Contest:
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
    Contest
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
    return hold_contest(first, second, table, metric)
