"""The answer that a row gets: its labels by name, best first, with their probabilities."""

import json
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.estimators import MultiLabelClassifier

_SCORE_STEPS = 10_000  # in a file: four decimals


class Answers(NamedTuple):
    """All rows' labels and scores end to end; row i has those from `starts[i]` on."""

    label_names: tuple[str, ...]
    starts: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    neighbors: list[list[dict[str, Any]]] | None

    def as_lists(self) -> pd.DataFrame:
        names = np.array(self.label_names, dtype=object)[self.labels].tolist()
        columns = {"labels": names, "scores": self.scores.tolist()}
        spans = list(pairwise(self.starts.tolist()))
        lists = {name: [flat[slice(*span)] for span in spans] for name, flat in columns.items()}
        if self.neighbors is not None:
            lists["neighbors"] = self.neighbors
        cells = np.empty((len(spans), len(lists)), dtype=object)
        for column, values in enumerate(lists.values()):
            cells[:, column] = np.fromiter(values, dtype=object, count=len(spans))
        return pd.DataFrame(cells, columns=list(lists), dtype=object)

    def as_text(self) -> dict[str, Any]:
        """Columns for a CSV file, each row's values joined by `|`."""

        def joined(words: Any, codes: np.ndarray) -> pd.Series:
            lists = pa.ListArray.from_arrays(self.starts, pa.array(words).take(codes))
            return pc.binary_join(lists, "|").to_pandas()

        decimals = [f"{step / _SCORE_STEPS:.4f}" for step in range(_SCORE_STEPS + 1)]
        columns = {
            "labels": joined(self.label_names, self.labels),
            "scores": joined(decimals, np.rint(self.scores * _SCORE_STEPS).astype(int)),
        }
        if self.neighbors is not None:
            columns["neighbors"] = [json.dumps(rows, ensure_ascii=False) for rows in self.neighbors]
        return columns


def answer(
    model: MultiLabelClassifier,
    X: Any,
    top_k: int | None = None,
    threshold: float | None = None,
    explain: bool = False,
) -> Answers:
    """`top_k` and `threshold` replace the model's own cut; given both, a label must pass both."""
    if top_k is not None and top_k < 1:
        raise InputError(f"top_k must be at least 1, not {top_k}.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold must be between 0 and 1, not {threshold}.")
    if explain and not hasattr(model, "explain"):
        raise InputError("Only ML-kNN outside a Pipeline has neighbours to show.")

    chosen, decisions, probabilities = model.judge(X)
    if threshold is not None:
        chosen = probabilities > threshold
    elif top_k is not None:
        chosen = np.ones_like(chosen)
    order = np.lexsort((-decisions, -probabilities, ~chosen))
    counts = chosen.sum(axis=1).clip(max=top_k and min(top_k, chosen.shape[1]))
    rows, ranks = np.nonzero(np.arange(chosen.shape[1]) < counts[:, None])
    labels = order[rows, ranks]
    return Answers(
        model.schema_.label_names,
        np.append(0, counts.cumsum()),
        labels,
        probabilities[rows, labels],
        model.explain(X) if explain else None,
    )
