"""The answer that a row gets: its labels by name, best first, with their probabilities."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MultiLabelClassifier


def answer(
    model: MultiLabelClassifier,
    X: Any,
    top_k: int | None = None,
    threshold: float | None = None,
    explain: bool = False,
) -> pd.DataFrame:
    """`top_k` and `threshold` replace the model's own cut; given both, a label must pass both."""
    names = np.array(model.schema_.label_names, dtype=object)
    if top_k is not None and top_k < 1:
        raise InputError(f"top_k must be at least 1, not {top_k}.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold must be between 0 and 1, not {threshold}.")

    chosen, decisions, probabilities = model.judge(X)
    if threshold is not None:
        chosen = probabilities > threshold
    elif top_k is not None:
        chosen = np.ones_like(chosen)
    rows, labels = np.nonzero(chosen)
    labels = labels[np.lexsort((-decisions[chosen], -probabilities[chosen], rows))]
    spans = list(pairwise(np.searchsorted(rows, np.arange(len(chosen) + 1)).tolist()))
    cells = np.empty((len(chosen), 2), dtype=object)
    for column, values in enumerate((names[labels], probabilities[rows, labels])):
        flat = values.tolist()
        for row, (start, stop) in enumerate(spans):
            cells[row, column] = flat[start:stop][:top_k]
    answers = pd.DataFrame(cells, columns=["labels", "scores"], dtype=object)
    return answers.assign(neighbors=_neighbors(model, X)) if explain else answers


def _neighbors(model: MultiLabelClassifier, X: Any) -> pd.Series:
    if not hasattr(model, "explain"):
        raise InputError("Only ML-kNN has neighbours to show, and this model is another learner.")
    return pd.Series(model.explain(X), dtype=object)
