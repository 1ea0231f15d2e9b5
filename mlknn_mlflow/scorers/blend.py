"""A weighted mean of two scorers, for the candidates of the first."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State


@dataclass(frozen=True)
class Blend(Scorer):
    first: Scorer
    second: Scorer
    weight: float
    """That of the second scorer, from 0 to 1."""

    role = "blend"
    is_costly = False

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        return self.first, self.second

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        first, second = self._weighted(*inputs)
        return inputs[0]._replace(values=first + second)

    def shares(
        self, states: dict[str, State], results: dict[str, Any], place: int
    ) -> dict[str, float]:
        weighted = self._weighted(results[self.first.role], results[self.second.role])
        first, second = (max(values[place], 0) + 1e-9 for values in weighted)
        inner = self.first.shares(states, results, place)
        shares = {name: share * first / (first + second) for name, share in inner.items()}
        return shares | {
            self.second.role: shares.get(self.second.role, 0) + second / (first + second)
        }

    def _weighted(self, first: Scores, second: Scores) -> tuple[np.ndarray, np.ndarray]:
        listed = first.candidates
        seconds = second.values if listed.is_full else second.matrix[listed.rows, listed.labels]
        return (1 - self.weight) * first.values, self.weight * seconds
