"""Neighbours by cosine, which among sparse rows are found through their rarer terms."""

from dataclasses import dataclass
from typing import Any

from scipy import sparse

from mlknn_mlflow.neighbors.rare_terms import RareTermIndex
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Cost, State, Training
from mlknn_mlflow.scorers.neighbors import Neighbors


@dataclass(frozen=True)
class SimilarRows(Neighbors):
    @property
    def largest_sample(self) -> None:
        return None

    def fit(self, training: Training, *inputs: Any) -> State:
        return (
            self.restore({}, training) if sparse.issparse(training.rows) else super().fit(training)
        )

    def restore(self, stored: State, training: Training) -> State:
        if sparse.issparse(training.rows):
            return self._state(RareTermIndex(training.rows), training)
        return super().restore(stored, training)

    def cost(self, rows: Matrix) -> Cost | None:
        return None if sparse.issparse(rows) else super().cost(rows)
