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
_NEIGHBOR = pa.struct(
    {"id": pa.string(), "distance": pa.float64(), "labels": pa.list_(pa.string())}
)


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
        return pa.ListArray.from_arrays(self.starts, values)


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
