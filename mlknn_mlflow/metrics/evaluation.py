"""Predictions beside the true labels: the counts and ranks from which every metric follows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.metrics import ranks
from mlknn_mlflow.metrics.counts import Counts
from mlknn_mlflow.metrics.predictions import Candidates, Predictions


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
        """For each candidate."""
        return self.predictions.candidates.among(self.truth)

    @cached_property
    def _chosen(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row and the label of each prediction, and whether it is right."""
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
        """Random rows, where all would be too many."""
        is_kept = self.sampled_groups(most_candidates, self.n_rows)
        return self if is_kept.all() else self.of_rows(is_kept)

    def sampled_groups(self, most_candidates: int, n_groups: int, fewest: int = 2) -> np.ndarray:
        """Mark random groups of rows, which together have about so many candidates."""
        share = most_candidates / max(len(self.predictions.chosen), 1)
        return np.random.default_rng(0).permutation(n_groups) < max(share * n_groups, fewest)

    def per_label(self, names: list[str]) -> pd.DataFrame:
        tally = self.by_label
        table = pd.DataFrame({"label": names, "support": tally.relevant})
        table = table.assign(predicted=tally.predicted, precision=tally.precision())
        table = table.assign(recall=tally.recall(), f1=tally.f1())
        return table.assign(auc=self.aucs) if self.has_scores else table

    def confusions(self, names: list[str], most: int) -> pd.DataFrame:
        """The pairs in which one label was missed, and the other wrongly given to the same row."""
        rows, labels, _ = self._chosen
        given = sparse.csr_array((np.ones(len(rows), np.int64), (rows, labels)), self.truth.shape)
        hits = given.multiply(self.truth)
        pairs = ((self.truth - hits).T @ (given - hits)).tocoo()
        top = np.lexsort((pairs.col, pairs.row, -pairs.data))[:most]
        named = np.array(names, dtype=object)
        columns = (named[pairs.row[top]], named[pairs.col[top]], pairs.data[top])
        return pd.DataFrame(dict(zip(("missed", "given instead", "rows"), columns, strict=True)))
