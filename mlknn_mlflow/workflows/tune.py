"""`tune`, which searches, tests the winner once, and registers it."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from time import monotonic
from typing import Any

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.loading import given, read_dataset, require_unread
from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.inspection.selection import Spec, read_kinds
from mlknn_mlflow.tracking.datasets import data_identity
from mlknn_mlflow.tracking.parent import Destination
from mlknn_mlflow.tracking.plan import IN_MEMORY, PROMOTIONS, Plan, search_of, source_of
from mlknn_mlflow.tracking.result import TuneResult
from mlknn_mlflow.tracking.store import connect
from mlknn_mlflow.tuning.cluster.connection import connected
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.workflows.earlier_searches import as_in_format_1, kinds_in_release_0_3
from mlknn_mlflow.workflows.progress import OnProgress
from mlknn_mlflow.workflows.searching import run_search

type Values = str | float | Iterable[str | float] | None
"""The values to search on an axis: one value, several, or text such as `a,b` or `5:30`."""


def tune(
    data: Any = None,
    trials: int | None = None,
    *,
    labels: Any = None,
    test: Any = None,
    test_size: float | None = None,
    ignore: Spec | None = None,
    group: str | None = None,
    time: str | None = None,
    kinds: str | Mapping[str, str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
    encoder: str | os.PathLike[str] | None = None,
    folds: Any = None,
    objective: str | None = None,
    min_precision: float | None = None,
    space: str | None = None,
    learners: Any = None,
    seed: int | None = None,
    search: str | None = None,
    timeout: float | None = None,
    resume: str | None = None,
    client: Any = None,
    promote: str | None = None,
    register: bool | None = None,
    model_name: str | None = None,
    allow_explain: bool = False,
    column_signature: bool = False,
    experiment: str | None = None,
    run_name: str | None = None,
    tags: Mapping[str, str] | None = None,
    on_progress: OnProgress | None = None,
    k: Values = None,
    distance: Values = None,
    postprocessor: Values = None,
    scaling: Values = None,
    feature_weights: Values = None,
    vote_weights: Values = None,
    blend: Values = None,
    partner: Values = None,
    ridge: Values = None,
    cut_for: str | None = None,
    dates: str | None = None,
    **axes: Values,
) -> TuneResult:
    """Search for the best model, log every trial to MLflow, and register the winner.

    Parameters
    ----------
    data : Dataset, or anything that `load_dataset` takes
        With `resume`, it defaults to the file or named set that the search began with.
    trials : int, default 100
        The number of configurations to try.
    labels, test, test_size, ignore, group, time, kinds, separator, encoding, header, encoder
        How to read `data`, as for `load_dataset`.
    folds : int or scikit-learn splitter, default 5
        A splitter, such as `RepeatedKFold()`, gets the training rows, their labels and groups.
    objective : str, default "micro_f1"
        Any metric's name.
    min_precision : float, optional
        Predict only as many labels as keeps this precision on new rows. The objective is then
        "micro_recall" by default.
    space : {"wide", "paper"}, default "wide"
        "paper" searches only k, the distance and the post-processor.
    learners : str, classifier or a list of them, default "mlknn"
        The methods that compete: our names, "all", and scikit-learn classifiers or pipelines. Each
        of these may come in a pair with its axes, as in `(SVC(), {"C": [1, 10]})`, or as
        "module:name".
    seed : int, default 0
        Decides the held-out rows, the folds and the search.
    search : {"exact", "approximate"}, default "exact"
    timeout : float, optional
        Seconds after which the best trial so far wins.
    resume : str, optional
        The run id of a search to continue. What is not given again stays as it was.
    client : dask.distributed.Client or str, optional
        A cluster, or its scheduler's address, to compute the trials on.
    promote : {"auto", "never", "always"}, default "auto"
        "auto" makes the winner the champion only if it is shown to be better.
    register : bool, default True
        If False, the winner is only logged. An estimator that cannot be stored may then compete
        too. If it wins, it is returned as `result.model` and is not logged.
    model_name : str, default "mlknn-<data set>"
    allow_explain : bool, default False
        Let callers of a served ML-kNN model ask for the nearest training rows.
    column_signature : bool, default False
        List the input columns in the model's signature. Unity Catalog always gets them.
    experiment, run_name : str, optional
    tags : dict, optional
        Set on the run and on the registered version.
    on_progress : callable, optional
        Called with the search at its start, and after each trial. Without it, a notebook or a
        terminal shows a bar.
    cut_for, dates : str, optional
        Fix these parameters of the classifier in every trial.
    k, distance, postprocessor, scaling, feature_weights, vote_weights, blend, partner, ridge
        The values to search on an axis, as in `k=range(5, 31)`.
    **axes
        The values to search for any other parameter, such as `smoothing` or `C`. So
        `tune(data, **result.best_params)` repeats a winner.

    Returns
    -------
    TuneResult

    Raises
    ------
    InputError
        For a mistake in the data or the options, with its remedy.
    """
    if timeout is not None and not timeout > 0:
        raise InputError(f"timeout must be more than 0 seconds, not {timeout}.")
    check_choice("value for --promote", promote or "auto", PROMOTIONS)
    if "point" in axes:
        raise InputError("There is no setting or axis 'point'.")
    deadline = monotonic() + (timeout or math.inf)
    axes |= {"k": k, "distance": distance, "postprocessor": postprocessor, "scaling": scaling}
    axes |= {"feature_weights": feature_weights, "vote_weights": vote_weights}
    axes |= {"blend": blend, "partner": partner, "ridge": ridge, "cut_for": cut_for, "dates": dates}
    asked: dict[str, Any] = {"trials": trials, "folds": folds, "objective": objective}
    asked |= {"space": space, "seed": seed}
    learners = axes.pop("learner", None) if learners is None else learners
    asked |= {"learners": learners, "search": search, "min_precision": min_precision}
    asked = given(asked | axes)
    reading = {"labels": labels, "test": test, "test_size": test_size, "ignore": ignore}
    reading |= {"group": group, "time": time, "kinds": kinds, "separator": separator}
    reading = given(reading | {"encoding": encoding, "header": header, "encoder": encoder})
    require_unread(data, reading)
    Settings.from_flat(asked)  # A typing mistake is reported before the store is contacted.
    store = connect()
    resume = resume and search_of(store, resume)
    source = source_of(store, resume) if resume else None
    if data is None:
        if source is None or source in IN_MEMORY:
            raise InputError(
                "Give the data: only a search on a file or a named set can find its own."
            )
        data = source
    earlier = Plan.of(store, resume) if resume else Plan({}, "", {}, {})
    settings = Settings.from_flat(earlier.settings | asked)
    # The cluster is checked first, because the data may take long to read.
    with connected(client) as cluster:
        if not isinstance(data, Dataset):
            data = _read(data, {"seed": settings.seed, **earlier.loading, **reading}, earlier)
        if earlier.format == 1:
            data = as_in_format_1(data, earlier.data)
        plan = Plan.new(
            settings,
            data,
            model_name or earlier.model_name or _default_name(data),
            allow_explain or earlier.allow_explain,
            promote or earlier.promote,
            earlier.register if register is None else register,
        )._replace(
            format=earlier.format, column_signature=column_signature or earlier.column_signature
        )
        if resume:
            earlier.require_same(plan, (source, data.source))
        destination = Destination(experiment, run_name, f"tune {data.name}", tags or {}, resume)
        return run_search(store, data, plan, destination, on_progress, deadline, cluster)


def _read(source: Any, options: dict[str, Any], earlier: Plan) -> Dataset:
    """Read the data. A search that is resumed gets its columns as it first read them."""
    data = read_dataset(source, options)
    if not earlier.data or earlier.format == 1 or earlier.data == data_identity(data):
        return data
    kinds = kinds_in_release_0_3(data)
    if not kinds:
        return data
    return read_dataset(source, options | {"kinds": kinds | read_kinds(options.get("kinds"))})


def _default_name(data: Dataset) -> str:
    return "mlknn-" + re.sub(r"[^\w.-]+", "-", data.name).strip("-")
