"""Predictions beside the true labels, and the counts from which the metrics follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.metrics import ranks
from mlknn_mlflow.metrics.predictions import Candidates, Predictions
from mlknn_mlflow.schema.matching import Header


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Divide counts, and return 0 for 0/0."""
    return part / np.maximum(whole, 1)


class Counts(NamedTuple):
    """Confusion counts for each row or each label, along the last axis.

    Every formula keeps the leading axes, so one call can measure many thresholds.
    """

    hits: np.ndarray
    predicted: np.ndarray
    relevant: np.ndarray
    size: int
    """The number of decisions behind each count."""

    @classmethod
    def of(cls, lines: np.ndarray, is_hit: np.ndarray, relevant: np.ndarray, size: int) -> Counts:
        """Count the predictions. `lines` holds the row, or the label, of each prediction."""
        hits, predicted = (
            np.bincount(each, minlength=len(relevant)) for each in (lines[is_hit], lines)
        )
        return cls(hits, predicted, relevant, size)

    def pooled(self) -> Counts:
        hits, predicted, relevant = (counts.sum(axis=-1) for counts in self[:3])
        return Counts(hits, predicted, relevant, self.size * self.relevant.shape[-1])

    def mistakes(self) -> np.ndarray:
        return self.predicted + self.relevant - 2 * self.hits

    def accuracy(self) -> np.ndarray:
        return 1 - self.mistakes() / self.size

    def jaccard(self) -> np.ndarray:
        return ratio(self.hits, self.predicted + self.relevant - self.hits)

    def precision(self) -> np.ndarray:
        return ratio(self.hits, self.predicted)

    def recall(self) -> np.ndarray:
        return ratio(self.hits, self.relevant)

    def f1(self) -> np.ndarray:
        return ratio(2 * self.hits, self.predicted + self.relevant)


def mean_over_rows(rows: Counts, values: np.ndarray) -> np.ndarray:
    """Average over the rows. A row without true or predicted labels counts as perfect."""
    return np.where(rows.predicted + rows.relevant == 0, 1.0, values).mean(axis=-1)


def mean_over_labels(labels: Counts, values: np.ndarray) -> np.ndarray:
    """Average over the labels, without those that no row has."""
    occurring = labels.relevant > 0
    if not occurring.any():
        return np.full(values.shape[:-1], np.nan)
    return values[..., occurring].mean(axis=-1)


@dataclass(frozen=True, eq=False)
class Evaluation:
    truth: sparse.csr_array
    predictions: Predictions

    @property
    def n_rows(self) -> int:
        return self.truth.shape[0]

    @property
    def has_scores(self) -> bool:
        return self.predictions.decisions is not None

    @cached_property
    def is_true(self) -> np.ndarray:
        """For each candidate, whether it is a true label."""
        return self.predictions.candidates.among(self.truth)

    @cached_property
    def _chosen(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row and the label of each prediction, and whether the prediction is right."""
        candidates, places = self.predictions.candidates, np.flatnonzero(self.predictions.chosen)
        counts = np.diff(np.searchsorted(places, candidates.starts))
        rows = np.repeat(np.arange(self.n_rows), counts)
        return rows, candidates.labels[places], self.is_true[places]

    @cached_property
    def by_row(self) -> Counts:
        rows, _, is_hit = self._chosen
        relevant = np.diff(self.truth.indptr).astype(np.int64)
        return Counts.of(rows, is_hit, relevant, self.truth.shape[1])

    @cached_property
    def by_label(self) -> Counts:
        _, labels, is_hit = self._chosen
        relevant = np.bincount(self.truth.indices, minlength=self.truth.shape[1])
        return Counts.of(labels, is_hit, relevant, self.n_rows)

    @cached_property
    def rankings(self) -> dict[str, float]:
        return ranks.row_rankings(*self._scored, self.by_row.relevant)

    @cached_property
    def aucs(self) -> np.ndarray:
        return ranks.label_aucs(*self._scored, self.by_label.relevant)

    def pooled_auc(self) -> float:
        return ranks.pooled_auc(*self._scored, self.by_label.relevant)

    @property
    def _scored(self) -> tuple[Candidates, Any, np.ndarray]:
        return self.predictions.candidates, self.predictions.decisions, self.is_true

    def of_rows(self, is_kept: np.ndarray) -> Evaluation:
        return Evaluation(self.truth[is_kept], self.predictions.of_rows(is_kept))

    def sample(self, most_candidates: int) -> Evaluation:
        """Return the evaluation of a sample of the rows, if there are too many candidates."""
        is_kept = self.sampled_groups(most_candidates, self.n_rows)
        return self if is_kept.all() else self.of_rows(is_kept)

    def sampled_groups(self, most_candidates: int, n_groups: int, fewest: int = 2) -> np.ndarray:
        """Mark random groups of rows that together have about `most_candidates` candidates."""
        share = most_candidates / max(len(self.predictions.chosen), 1)
        return np.random.default_rng(0).permutation(n_groups) < max(share * n_groups, fewest)

    def per_label(self, names: list[str]) -> pd.DataFrame:
        counts = self.by_label
        table = pd.DataFrame({"label": names, "support": counts.relevant})
        table = table.assign(predicted=counts.predicted, precision=counts.precision())
        table = table.assign(recall=counts.recall(), f1=counts.f1())
        return table.assign(auc=self.aucs) if self.has_scores else table

    def confusions(self, names: list[str], most: int) -> pd.DataFrame:
        """Count the pairs of labels in which one was missed and the other was wrongly given."""
        rows, labels, _ = self._chosen
        given = sparse.csr_array((np.ones(len(rows), np.int64), (rows, labels)), self.truth.shape)
        hits = given.multiply(self.truth)
        pairs = ((self.truth - hits).T @ (given - hits)).tocoo()
        top = np.lexsort((pairs.col, pairs.row, -pairs.data))[:most]
        named = np.array(names, dtype=object)
        columns = (named[pairs.row[top]], named[pairs.col[top]], pairs.data[top])
        return pd.DataFrame(dict(zip(("missed", "given instead", "rows"), columns, strict=True)))


def evaluate(model: Any, X: Any, truth: sparse.csr_array, names: Sequence[str]) -> Evaluation:
    """Predict the rows and compare them with `truth`, whose columns have the given names.

    A label that the model does not know is never predicted.
    """
    return Evaluation(truth, by_name(model.predictions(X), model.schema_.label_names, names))


def by_name(
    predictions: Predictions, model_names: Sequence[str], names: Sequence[str]
) -> Predictions:
    """Renumber the predicted labels from the model's list of names to another list."""
    header = Header(names)
    places = [next(iter(header.positions(name)), -1) for name in model_names]
    return predictions.relabelled(np.array(places, dtype=np.int32), len(names))
