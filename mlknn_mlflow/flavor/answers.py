"""Turn predictions into answers: each row's labels by name, best first, with probabilities."""

import json
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import Predictions
from mlknn_mlflow.model.mlknn import MLkNNClassifier
from mlknn_mlflow.schema.conversion import convert_rows

Form = Callable[..., Any]
_SCORE_STEPS = 10_000  # Scores in a file have four decimals.
_LIKELY = 0.25
_MOST_PROBABILITY_COLUMNS = 5_000
_NEAR = {"id": pa.string(), "distance": pa.float64()}
_REASON = {
    "label": pa.string(),
    "rows": pa.list_(pa.struct(_NEAR)),
    "shares": pa.list_(pa.struct({"scorer": pa.string(), "share": pa.float64()})),
    "features": pa.list_(
        pa.struct({"column": pa.string(), "word": pa.string(), "weight": pa.float64()})
    ),
}
_EXPLANATIONS = {
    "neighbors": pa.list_(pa.struct(_NEAR | {"labels": pa.list_(pa.string())})),
    "reasons": pa.list_(pa.struct(_REASON)),
}


class Answers(NamedTuple):
    """Predictions in the forms that callers receive: lists, Arrow columns or text."""

    label_names: tuple[str, ...]
    best_first: Predictions
    review: Predictions | None
    numbers: dict[str, np.ndarray]
    """Columns with one number for each row, such as novelty. NaN means that there is no value."""
    explanations: dict[str, list[Any]]

    def as_lists(self) -> pd.DataFrame:
        def by_row(chosen: Predictions, values: list[Any]) -> list[list[Any]]:
            return [values[slice(*span)] for span in pairwise(chosen.candidates.starts.tolist())]

        lists = self._columns(
            lambda chosen: by_row(
                chosen, [self.label_names[at] for at in chosen.candidates.labels.tolist()]
            ),
            lambda chosen: by_row(chosen, np.asarray(chosen.probabilities).tolist()),
            lambda values: [None if np.isnan(each) else each for each in values.tolist()],
            lambda name, rows: rows,
        )
        cells = np.empty((self.best_first.candidates.n_rows, len(lists)), dtype=object)
        for column, values in enumerate(lists.values()):
            cells[:, column] = np.fromiter(values, dtype=object, count=len(cells))
        return pd.DataFrame(cells, columns=list(lists), dtype=object)

    def as_arrow(self) -> dict[str, pa.Array]:
        """Return Arrow columns of lists, whose types do not depend on the content of the rows."""
        names = pa.array(self.label_names, pa.string())
        return self._columns(
            lambda chosen: _by_row(chosen, names.take(chosen.candidates.labels)),
            lambda chosen: _by_row(chosen, pa.array(chosen.probabilities, pa.float64())),
            lambda values: pa.array(values, from_pandas=True),
            lambda name, rows: pa.array(rows, _EXPLANATIONS[name]),
        )

    def as_text(self) -> dict[str, Any]:
        """Return columns for a CSV file.

        Lists are joined by `|`, or are JSON if a label contains it.
        """

        def joined(
            chosen: Predictions, words: Any, codes: np.ndarray, separator: str = "|"
        ) -> pd.Series:
            return pc.binary_join(
                _by_row(chosen, pa.array(words).take(codes)), separator
            ).to_pandas()

        def labels(chosen: Predictions) -> pd.Series:
            if not any("|" in name for name in self.label_names):
                return joined(chosen, self.label_names, chosen.candidates.labels)
            quoted = [json.dumps(name, ensure_ascii=False) for name in self.label_names]
            return "[" + joined(chosen, quoted, chosen.candidates.labels, ", ") + "]"

        def scores(chosen: Predictions) -> pd.Series:
            decimals = [f"{step / _SCORE_STEPS:.4f}" for step in range(_SCORE_STEPS + 1)]
            return joined(
                chosen,
                decimals,
                np.rint(np.asarray(chosen.probabilities) * _SCORE_STEPS).astype(int),
            )

        return self._columns(
            labels,
            scores,
            lambda values: values.round(4),
            lambda name, rows: [json.dumps(row, ensure_ascii=False) for row in rows],
        )

    def _columns(
        self, labels: Form, scores: Form, numbers: Form, explained: Form
    ) -> dict[str, Any]:
        columns = {"labels": labels(self.best_first), "scores": scores(self.best_first)}
        columns |= {} if self.review is None else {"review": labels(self.review)}
        columns |= {name: numbers(values) for name, values in self.numbers.items()}
        return columns | {name: explained(name, rows) for name, rows in self.explanations.items()}


def _by_row(chosen: Predictions, values: pa.Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(chosen.candidates.starts, values)


def answer(
    model: Any,
    X: Any,
    top_k: int | None = None,
    threshold: float | None = None,
    explain: bool = False,
    details: bool = False,
    probabilities: bool = False,
) -> Answers:
    """Predict the rows and build their answers.

    `top_k` and `threshold` replace the model's decision rule. With both, a label must pass both.
    """
    names = model.schema_.label_names
    if top_k is not None and top_k < 1:
        raise InputError(f"top_k must be at least 1, not {top_k}.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold must be between 0 and 1, not {threshold}.")
    if explain and not isinstance(model, MLkNNClassifier):
        raise InputError("Only ML-kNN outside a Pipeline has neighbours to show.")
    if probabilities and len(names) > _MOST_PROBABILITY_COLUMNS:
        raise InputError(f"{len(names):,} labels are too many for a column each. Use --top-k.")

    # The rows are prepared once, so that no picture or text is encoded twice.
    rows = (
        convert_rows(X, model.schema_)
        if (explain or details) and isinstance(model, MLkNNClassifier)
        else X
    )
    found = model.predictions(rows)
    values, chosen = np.asarray(found.probabilities), found.chosen
    if threshold is not None:
        chosen = values > threshold
    elif top_k is not None:
        chosen = np.ones_like(chosen)
    places = _best_first(found, chosen, top_k)
    best, review, numbers = _selected(found, places), None, {}
    if details:
        is_likely = values >= _LIKELY
        is_likely[places] = False
        review = _selected(found, _best_first(found, is_likely, None))
        unknown = np.full(found.candidates.n_rows, np.nan)
        numbers["novelty"] = model.novelty(rows) if isinstance(model, MLkNNClassifier) else unknown
    if probabilities:
        columns = found.candidates.as_matrix(values).T
        numbers |= {f"p_{name}": each for name, each in zip(names, columns, strict=True)}
    explanations = (
        {"neighbors": model.explain(rows), "reasons": model.reasons(rows, best)} if explain else {}
    )
    return Answers(names, best, review, numbers, explanations)


def _best_first(found: Predictions, chosen: np.ndarray, most: int | None) -> np.ndarray:
    """Return the positions of the chosen candidates, row by row and with the best first."""
    places = np.flatnonzero(chosen)
    rows = found.candidates.rows[places]
    decisions, probabilities = (
        np.asarray(found.decisions)[places],
        np.asarray(found.probabilities)[places],
    )
    places = places[np.lexsort((-decisions, -probabilities, rows))]
    if most is None:
        return places
    return places[np.arange(len(rows)) - np.searchsorted(rows, rows) < min(most, len(rows))]


def _selected(found: Predictions, places: np.ndarray) -> Predictions:
    counts = np.bincount(found.candidates.rows[places], minlength=found.candidates.n_rows)
    return found.select(places, counts)._replace(chosen=np.ones(len(places), dtype=bool))
