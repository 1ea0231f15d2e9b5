"""Explain why a row got a label: by neighbours, by each scorer's share, and by its features."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.features.text import tokenised
from mlknn_mlflow.metrics import Predictions
from mlknn_mlflow.model.fitting import Fitted
from mlknn_mlflow.neighbors import Graph, NeighborIndex
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.categories import Categories
from mlknn_mlflow.schema.rows import Rows
from mlknn_mlflow.scorers.base import Scorer, State
from mlknn_mlflow.scorers.blend import Blend
from mlknn_mlflow.scorers.learned.network import Learned
from mlknn_mlflow.scorers.postprocessors import Postprocessor

_ROWS_SHOWN, _FEATURES_SHOWN, _NEIGHBORS_SEARCHED = 3, 5, 100
_MOST_WORDS, _MOST_NUMBERS = 100, 1_000


def reasons_for(
    fitted: Fitted, schema: Schema, row: Rows, labels: list[int], id_of: Callable[[int], str]
) -> list[dict[str, Any]]:
    """Explain some labels of one row. A feature's weight is how far the score falls without it."""
    if not labels:
        return []
    names, variants = _without_each(fitted, schema, row)
    outputs = fitted.outputs(variants, fitted.encoder.transform(variants))
    final = outputs[fitted.scorer.role]
    # A post-processor can hide small changes, so a little of its input is added to break ties.
    before = outputs.get(Blend.role, outputs.get("votes", final))
    found, points = [], fitted.transform(row)
    assert fitted.training is not None
    nearest = fitted.neighbors.query(
        points, min(_NEIGHBORS_SEARCHED, fitted.training.rows.shape[0])
    )
    for label in labels:
        scores = _scores_of(final, label) + 1e-3 * _scores_of(before, label)
        score_drops = scores[0] - scores[1:]
        most_important = [
            at
            for at in np.argsort(-score_drops, kind="stable")[:_FEATURES_SHOWN]
            if score_drops[at] > 1e-9
        ]
        found.append(
            {
                "label": schema.label_names[label],
                "rows": [
                    {"id": id_of(at), "distance": far}
                    for at, far in _nearest_rows_with_label(fitted, points, nearest, label)
                ],
                "shares": _shares(fitted, outputs, label),
                "features": [
                    names[at] | {"weight": float(score_drops[at])} for at in most_important
                ],
            }
        )
    return found


def labels_by_row(predictions: Predictions) -> Iterator[list[int]]:
    starts, labels = predictions.candidates.starts, predictions.candidates.labels
    for start, end in pairwise(starts):
        yield labels[start:end][predictions.chosen[start:end]].tolist()


def _scores_of(scores: Any, label: int) -> np.ndarray:
    """Return each row's score for one label, or 0 if the label is not among its candidates."""
    is_label = scores.candidates.labels == label
    return np.bincount(
        scores.candidates.rows[is_label], scores.values[is_label], scores.candidates.n_rows
    )


def _shares(fitted: Fitted, outputs: dict[str, Any], label: int) -> list[dict[str, Any]]:
    candidates = outputs[fitted.scorer.role].candidates
    places = np.flatnonzero(candidates.labels[: candidates.starts[1]] == label)
    if not len(places):
        return []
    shares = _shares_of(fitted.scorer, fitted.states, outputs, int(places[0]))
    return [{"scorer": name, "share": float(share)} for name, share in shares.items()]


def _shares_of(
    scorer: Scorer[object], states: dict[str, State], outputs: dict[str, Any], place: int
) -> dict[str, float]:
    """Split the score of the candidate at this place among its sources. The shares add up to 1."""
    if isinstance(scorer, Learned):
        return scorer.shares(states[scorer.role], outputs, place)
    if isinstance(scorer, Postprocessor):
        return _shares_of(scorer.votes, states, outputs, place)
    if not isinstance(scorer, Blend):
        return {scorer.role: 1.0}
    parts = scorer.weighted(outputs[scorer.first.role], outputs[scorer.second.role])
    first, second = (max(values[place], 0) + 1e-9 for values in parts)
    inner = _shares_of(scorer.first, states, outputs, place)
    shares = {name: share * first / (first + second) for name, share in inner.items()}
    shares[scorer.second.role] = shares.get(scorer.second.role, 0) + second / (first + second)
    return shares


def _nearest_rows_with_label(
    fitted: Fitted, points: Any, nearest: Graph, label: int
) -> list[tuple[int, float]]:
    assert fitted.training is not None
    rows, labels = fitted.training.rows, fitted.training.labels
    distances, indices = nearest.distances[0], nearest.indices[0]
    has_it = labels[indices][:, [label]].toarray()[:, 0] > 0
    distances, indices = distances[has_it], indices[has_it]
    if not has_it.any() and len(carriers := labels[:, [label]].nonzero()[0]):
        graph = NeighborIndex(rows[carriers], fitted.distance).query(
            points, min(_NEIGHBORS_SEARCHED, len(carriers))
        )
        distances, indices = graph.distances[0], carriers[graph.indices[0]]
    is_new = ~pd.Index(indices if fitted.origins is None else fitted.origins[indices]).duplicated()
    return list(zip(indices[is_new].tolist(), distances[is_new].tolist(), strict=True))[
        :_ROWS_SHOWN
    ]


def _without_each(fitted: Fitted, schema: Schema, row: Rows) -> tuple[list[dict[str, Any]], Rows]:
    """Return the names of the features to test, and the row followed by a copy without each."""
    numbers = row.numbers.toarray()[0] if sparse.issparse(row.numbers) else row.numbers[0]
    is_count = fitted.encoder.state["is_count"]
    filled = np.flatnonzero(~np.isnan(numbers) & ~(is_count & (numbers == 0)))
    filled = filled[np.argsort(-np.abs(numbers[filled]), kind="stable")[:_MOST_NUMBERS]]
    numeric = [column.name for column in schema.features if column.is_numeric]
    names: list[dict[str, Any]] = [{"column": numeric[at], "word": None} for at in filled]
    levels = row.categories.levels[row.categories.codes[0]]
    categories = np.flatnonzero(levels != "")
    category_names = [column.name for column in schema.features if column.kind == "category"]
    names += [{"column": category_names[at], "word": None} for at in categories]
    n_before = 1 + len(names)
    cells, changes = [values.iloc[0] for values in row.others], list[tuple[int, Any]]()
    for place, column in enumerate(schema.other_features):
        if column.kind == "text":
            cells[place] = tokenised(row.others[place])[0]
            tokens = cells[place].split()
            for word in fitted.encoder.of_column[place].most_important_words(tokens, _MOST_WORDS):
                names.append({"column": column.name, "word": word})
                changes.append((place, " ".join(token for token in tokens if token != word)))
        elif row.others[place].notna().all():
            names.append({"column": column.name, "word": None})
            changes.append((place, None))
    others = []
    for place, values in enumerate(row.others):
        variants = [cells[place]] * n_before
        variants += [cell if at == place else cells[place] for at, cell in changes]
        others.append(pd.Series(variants, dtype=values.dtype))
    codes = np.repeat(np.arange(len(levels))[:, None], 1 + len(names), axis=1)
    codes[categories, 1 + len(filled) + np.arange(len(categories))] = len(levels)
    numbers = _without_each_number(row.numbers, filled, 1 + len(names), is_count)
    return names, Rows(numbers, Categories.of(codes, [*levels, None]), others)


def _without_each_number(
    numbers: Any, columns: np.ndarray, count: int, is_count: np.ndarray
) -> Any:
    """Make copies of a row that each lack one of these columns. A count is set to zero instead."""
    copies = numbers[np.zeros(count, int)]
    copies = copies.tolil() if sparse.issparse(copies) else copies
    copies[np.arange(len(columns)) + 1, columns] = np.where(is_count[columns], 0, np.nan)
    return copies.tocsr() if sparse.issparse(copies) else copies
