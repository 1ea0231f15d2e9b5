"""`audit`, which lists the labels of a table that are probably missing or wrong."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow.utils.autologging_utils import disable_autologging
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.loading import given, read_dataset, require_unread
from mlknn_mlflow.metrics.evaluation import Evaluation
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.label_issues import find_label_issues, without_least_likely
from mlknn_mlflow.neighbors.groups import leave_group_out
from mlknn_mlflow.schema.cells import spell
from mlknn_mlflow.scorers.search_space import Params
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.validation import Validation
from mlknn_mlflow.workflows.progress import OnProgress, progress_bar
from mlknn_mlflow.workflows.recipes import Recipe

_TRIALS, _FOLDS = 20, 3
_DEPTH, _SHOWN = 10, 3


def audit(
    data: Any,
    labels: Any = None,
    *,
    model: str | os.PathLike[str] | None = None,
    ignore: Any = None,
    group: str | None = None,
    kinds: str | Mapping[str, str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
    encoder: str | None = None,
    on_progress: OnProgress | None = None,
) -> pd.DataFrame:
    """List the labels that the other rows contradict, the most likely errors first.

    Nothing is logged to MLflow.

    Parameters
    ----------
    data, labels, ignore, group, kinds, separator, encoding, header, encoder
        As for `load_dataset`. Every row of the table is judged; of a Dataset, its training rows.
    model : str or path, optional
        A model whose recipe to use. Without one, a short search chooses the parameters.
    on_progress : callable, optional
        As for `tune`.

    Returns
    -------
    DataFrame
        `row` is the position in the table, from 0, and `id` the row's name. `given` is 1 for a
        `label` that seems wrong, and 0 for one that seems to be missing. `score` is the probability
        of the opposite, by a model that did not see the row. `neighbors` has the ids of up to
        three of its ten nearest rows that disagree with it.
    """
    options = {
        "labels": labels,
        "ignore": ignore,
        "group": group,
        "kinds": kinds,
        "encoder": encoder,
    }
    options = given(options | {"separator": separator, "encoding": encoding, "header": header})
    require_unread(data, options)
    recipe = Recipe.of(model) if model else None
    if not isinstance(data, Dataset):
        data = (recipe.read if recipe else read_dataset)(data, options | {"test_size": 0})
    settings = recipe.settings() if recipe else Settings(trials=_TRIALS, folds=_FOLDS)
    search = Search(data, settings)
    with disable_autologging():
        learner, params = search.only_configuration() if recipe else _winner(search, on_progress)
        # Every row is to be scored out of sample, with a calibrated probability.
        params = {name: value for name, value in params.items() if name != "search"}
        params |= {"cut_for": "micro_f1", "min_precision": None}
        classifier = search.classifier(learner, params)
        first = _fit_and_evaluate(classifier, search.validation, search.data.labels)
        second = _fit_and_evaluate(
            clone(classifier), search.validation, without_least_likely(first)
        )
    cells = find_label_issues([first, second], least=0.5)
    rows, data = cells["row"].to_numpy(), search.data
    positions = np.arange(data.n_rows) if data.positions is None else data.positions
    ids = np.array(list(map(spell, positions if data.ids is None else data.ids.tolist())), object)
    return pd.DataFrame(
        {
            "row": positions[rows],
            "id": ids[rows],
            "label": np.array(data.label_names, object)[cells["label"]],
            "given": cells["given"],
            "score": cells["score"],
            "neighbors": [ids[neighbors].tolist() for neighbors in _disagreeing(classifier, cells)],
        }
    )


def _fit_and_evaluate(
    model: MultiLabelClassifier, validation: Validation, labels: sparse.csr_array
) -> Evaluation:
    groups = validation.fit_groups()
    with threadpool_limits(1, "blas"):  # The results must not depend on the machine's cores.
        evaluation = model.fit_and_evaluate(validation.rows, labels, validation.schema, groups)
    assert evaluation is not None
    return evaluation


def _winner(search: Search, on_progress: OnProgress | None) -> tuple[str, Params]:
    with progress_bar(on_progress) as show:
        for _ in search.run():
            show(search)
    winner = search.board.winner()
    return winner.learner, winner.params


def _disagreeing(model: MultiLabelClassifier, cells: pd.DataFrame) -> list[np.ndarray]:
    fitted, training = model.fitted_, model.fitted_.training
    if training is None or not len(cells):
        return [np.arange(0)] * len(cells)
    rows, places = np.unique(cells["row"], return_inverse=True)
    depth = training.voters(_DEPTH)
    graph = leave_group_out(
        fitted.neighbors, training.rows, fitted.distance, training.groups, depth, rows
    )
    nearest = graph.indices[places]
    has_it = training.labels[nearest.ravel(), cells["label"].to_numpy().repeat(depth)]
    differs = has_it.reshape(nearest.shape) != cells["given"].to_numpy()[:, None]
    return [neighbors[mask][:_SHOWN] for neighbors, mask in zip(nearest, differs, strict=True)]
