"""`retrain`, which fits a model's configuration again on a newer table."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mlflow import MlflowClient

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.loading import require_unread
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor.model_folder import load_model
from mlknn_mlflow.tracking import registry
from mlknn_mlflow.tracking.parent import Destination
from mlknn_mlflow.tracking.plan import Plan
from mlknn_mlflow.tracking.result import TuneResult
from mlknn_mlflow.tracking.store import connect
from mlknn_mlflow.workflows.known_rows import TableRows, find_known_rows
from mlknn_mlflow.workflows.progress import OnProgress
from mlknn_mlflow.workflows.recipes import Recipe
from mlknn_mlflow.workflows.searching import run_search

_logger = logging.getLogger(__name__)


def retrain(
    model_uri: str | os.PathLike[str],
    data: Any,
    *,
    labels: Any = None,
    test: Any = None,
    test_size: float | None = None,
    group: str | None = None,
    time: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
    promote: str = "auto",
    register: bool = True,
    model_name: str | None = None,
    experiment: str | None = None,
    run_name: str | None = None,
    tags: Mapping[str, str] | None = None,
    on_progress: OnProgress | None = None,
) -> TuneResult:
    """Fit a model's parameters on the current table, without a search, as a new version.

    The new version replaces the champion unless the table looks damaged, the table cannot be
    checked, or the version is shown to be worse. It has the model's features, and all labels of
    the current table.

    Parameters
    ----------
    model_uri : str or path
        Such as `models:/mlknn-photos@champion`.
    data : str, path, DataFrame or Dataset
        The whole table, not only its new rows.
    labels, test, test_size, group, time, separator, encoding, header : optional
        As for `load_dataset`. All but `encoding` default to the model's own.
    promote, register, model_name, experiment, run_name, tags, on_progress : optional
        As for `tune`. The name defaults to the model's own.

    Returns
    -------
    TuneResult
        Its `problems` say what is wrong with the table. Its `deleted_rows` counts, for each older
        version, the rows that only that one still holds.
    """
    client = connect()
    recipe = Recipe.of(model_uri)
    name = model_name or registry.name_in(str(model_uri)) or recipe.stored.get("model_name")
    if not name:
        raise InputError(f"{model_uri} has no name. Give one with --model-name.")
    options = {"labels": labels, "test": test, "test_size": test_size, "group": group}
    options |= {"time": time, "separator": separator, "encoding": encoding, "header": header}
    require_unread(data, options)
    if not isinstance(data, Dataset):
        data = recipe.read(data, options)
    plan = Plan.new(
        recipe.settings(), data, name, recipe.stored.get("allow_explain", False), promote, register
    )
    plan = plan._replace(column_signature=recipe.stored.get("column_signature", False))
    destination = Destination(experiment, run_name, f"retrain {data.name}", tags or {})
    result = run_search(client, data, plan, destination, on_progress=on_progress)
    deleted = _deleted_rows(client, name, result.registration.version, TableRows.of(data))
    return replace(result, deleted_rows=deleted)


def _deleted_rows(
    client: MlflowClient, name: str, new_version: str | None, table: TableRows
) -> dict[str, int]:
    counts = {}
    for version in registry.versions_of(client, name):
        try:
            if version != new_version:
                known = find_known_rows(load_model(f"models:/{name}/{version}"), table)
                counts[version] = int((known.places < 0).sum())
        except Exception as error:  # An artifact store can fail in any way.
            _logger.warning("Version %s was not checked for deleted rows: %s", version, error)
    return {version: count for version, count in counts.items() if count}
