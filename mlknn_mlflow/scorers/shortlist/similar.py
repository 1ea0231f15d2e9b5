"""Neighbours by cosine, in which the commonest terms of sparse rows do not count."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.neighbors import Graph, NeighborIndex
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import State, Training
from mlknn_mlflow.scorers.neighbors import Neighbors

_MEETINGS_PER_ROW = 20_000


class _RareTermIndex(NeighborIndex):
    def __init__(self, rows: Any, is_kept: np.ndarray) -> None:
        self._is_kept = is_kept
        super().__init__(self.pruned(rows), "cosine")

    def pruned(self, rows: Any) -> sparse.csr_matrix:
        rows = sparse.csr_matrix(rows, copy=True)
        rows.data *= self._is_kept[rows.indices]
        rows.eliminate_zeros()
        return rows

    def query(self, queries: Any, k: int) -> Graph:
        return super().query(self.pruned(queries), k)


@dataclass(frozen=True)
class SimilarRows(Neighbors):
    """A term of m rows makes m² pairs meet, and the larger m, the less it tells about them."""

    @property
    def largest_sample(self) -> None:
        return None

    def fit(self, training: Training, *inputs: Any) -> State:
        if not sparse.issparse(training.rows):
            return super().fit(training)
        n_rows, width = training.rows.shape
        uses = np.bincount(training.rows.indices, minlength=width)
        rising = np.sort(uses)
        affordable = np.searchsorted(np.cumsum(rising**2), _MEETINGS_PER_ROW * n_rows, "right")
        return self.restore({"is_kept": uses <= rising[max(affordable, 1) - 1]}, training)

    def restore(self, stored: State, training: Training) -> State:
        if "is_kept" not in stored:
            return super().restore(stored, training)
        return stored | self._state(_RareTermIndex(training.rows, stored["is_kept"]), training)

    def out_of_sample(self, state: State, training: Training, *inputs: Any) -> Graph:
        if "is_kept" in state and training.groups is not None:
            training = replace(training, rows=state["_index"].pruned(training.rows))
        return super().out_of_sample(state, training)

    def cost(self, rows: Matrix) -> Any:
        return None if sparse.issparse(rows) else super().cost(rows)
