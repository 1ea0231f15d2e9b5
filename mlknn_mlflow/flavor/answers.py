"""The answer that a row gets: its labels by name, best first, with their probabilities."""

import json
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import Predictions
from mlknn_mlflow.model import MultiLabelClassifier

_SCORE_STEPS = 10_000  # in a file: four decimals
_NEIGHBOR = pa.struct(
    {"id": pa.string(), "distance": pa.float64(), "labels": pa.list_(pa.string())}
)


class Answers(NamedTuple):
    """Predictions in the forms that callers get: lists, Arrow columns or text."""

    label_names: tuple[str, ...]
    best_first: Predictions
    neighbors: list[list[dict[str, Any]]] | None

    @property
    def labels(self) -> np.ndarray:
        return self.best_first.candidates.labels

    @property
    def scores(self) -> np.ndarray:
        return np.asarray(self.best_first.probabilities)

    def as_lists(self) -> pd.DataFrame:
        names = [self.label_names[label] for label in self.labels.tolist()]
        columns = {"labels": names, "scores": self.scores.tolist()}
        spans = list(pairwise(self.best_first.candidates.starts.tolist()))
        lists = {name: [flat[slice(*span)] for span in spans] for name, flat in columns.items()}
        if self.neighbors is not None:
            lists["neighbors"] = self.neighbors
        cells = np.empty((len(spans), len(lists)), dtype=object)
        for column, values in enumerate(lists.values()):
            cells[:, column] = np.fromiter(values, dtype=object, count=len(spans))
        return pd.DataFrame(cells, columns=list(lists), dtype=object)

    def as_arrow(self) -> dict[str, pa.Array]:
        """Columns of lists, whose types do not depend on what the rows hold."""
        names = pa.array(self.label_names, pa.string())
        columns = {
            "labels": self._by_row(names.take(self.labels)),
            "scores": self._by_row(pa.array(self.scores, pa.float64())),
        }
        if self.neighbors is not None:
            columns["neighbors"] = pa.array(self.neighbors, pa.list_(_NEIGHBOR))
        return columns

    def as_text(self) -> dict[str, Any]:
        """Columns for a CSV file: values joined by `|`, or as JSON where a label may hold one."""

        def joined(words: Any, codes: np.ndarray, separator: str = "|") -> pd.Series:
            return pc.binary_join(self._by_row(pa.array(words).take(codes)), separator).to_pandas()

        if any("|" in name for name in self.label_names):
            quoted = [json.dumps(name, ensure_ascii=False) for name in self.label_names]
            labels = "[" + joined(quoted, self.labels, ", ") + "]"
        else:
            labels = joined(self.label_names, self.labels)
        decimals = [f"{step / _SCORE_STEPS:.4f}" for step in range(_SCORE_STEPS + 1)]
        columns = {
            "labels": labels,
            "scores": joined(decimals, np.rint(self.scores * _SCORE_STEPS).astype(int)),
        }
        if self.neighbors is not None:
            columns["neighbors"] = [json.dumps(rows, ensure_ascii=False) for rows in self.neighbors]
        return columns

    def _by_row(self, values: pa.Array) -> pa.ListArray:
        return pa.ListArray.from_arrays(self.best_first.candidates.starts, values)


def answer(
    model: MultiLabelClassifier,
    X: Any,
    top_k: int | None = None,
    threshold: float | None = None,
    explain: bool = False,
) -> Answers:
    """`top_k` and `threshold` replace the model's own choice; a label must pass both."""
    if top_k is not None and top_k < 1:
        raise InputError(f"top_k must be at least 1, not {top_k}.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold must be between 0 and 1, not {threshold}.")
    if explain and not hasattr(model, "explain"):
        raise InputError("Only ML-kNN outside a Pipeline has neighbours to show.")

    found = model.predictions(X)
    candidates, chosen = found.candidates, found.chosen
    decisions, probabilities = np.asarray(found.decisions), np.asarray(found.probabilities)
    if threshold is not None:
        chosen = probabilities > threshold
    elif top_k is not None:
        chosen = np.ones_like(chosen)
    places = np.flatnonzero(chosen)
    rows = candidates.rows[places]
    places = places[np.lexsort((-decisions[places], -probabilities[places], rows))]
    counts = np.bincount(rows, minlength=candidates.n_rows)
    most = min(top_k or candidates.n_labels, candidates.n_labels)
    ranks = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    best = found.select(places[ranks < most], counts.clip(max=most))
    return Answers(model.schema_.label_names, best, model.explain(X) if explain else None)
