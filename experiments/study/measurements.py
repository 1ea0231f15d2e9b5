"""The fits of the study. Each gives one row: its settings, the 20 metrics and its times."""

import time
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold

from mlknn_mlflow import Dataset, MLkNNClassifier, multilabel_metrics
from mlknn_mlflow.schema.labels import as_label_matrix

DISTANCES = ("euclidean", "manhattan", "cosine")
POSTPROCESSORS = ("half", "bayes", "logistic", "threshold", "linear")
METRICS = list(multilabel_metrics([[1, 0]], [[1, 0]], [[1, 0]]))
LOSSES = ("hamming_loss", "one_error", "coverage", "ranking_loss")
SETTINGS = ["data", "distance", "postprocessor"]
PAPER_K = 10
FOLDS = 10
_KS = (1, 2, 3, 5, 10, 20, 40, 80)


def on_standard_split(data: Dataset) -> pd.DataFrame:
    _grid(data, DISTANCES[:2], [PAPER_K])  # compiling the kernels is no part of the times
    return _grid(data, DISTANCES, [PAPER_K])


def against_k(data: Dataset) -> pd.DataFrame:
    return _grid(data, DISTANCES[:1], _KS)


def cross_validated(data: Dataset, distances: Iterable[str], repeats: int) -> pd.DataFrame:
    """On all rows, as published 10-fold figures are. Every setting gets the same folds."""
    X, Y = np.vstack([data.X, data.X_test]), np.vstack([data.Y, data.Y_test])
    splits = RepeatedKFold(n_splits=FOLDS, n_repeats=repeats, random_state=0).split(X)
    folds = (
        Dataset(
            data.name,
            data.source,
            X[train],
            as_label_matrix(Y[train]),
            X[held],
            as_label_matrix(Y[held]),
            data.schema,
        )
        for train, held in splits
    )
    return pd.concat(
        _grid(fold, distances, [PAPER_K]).assign(fold=number) for number, fold in enumerate(folds)
    )


def _grid(data: Dataset, distances: Iterable[str], ks: Iterable[int]) -> pd.DataFrame:
    points = product(ks, distances, POSTPROCESSORS)
    return pd.DataFrame([_measure(data, *point) for point in points])


def _measure(data: Dataset, k: int, distance: str, postprocessor: str) -> dict[str, Any]:
    started = time.perf_counter()
    model = MLkNNClassifier(k, distance, postprocessor).fit(data.X, data.Y)
    fitted = time.perf_counter()
    decisions = model.decision_function(data.X_test)
    times = {"fit_seconds": fitted - started, "predict_seconds": time.perf_counter() - fitted}
    settings = {"data": data.name, "k": k, "distance": distance, "postprocessor": postprocessor}
    return settings | multilabel_metrics(data.Y_test, decisions > 0, decisions) | times
