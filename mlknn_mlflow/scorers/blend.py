"""A weighted mean of two scorers, for the candidates of the first one."""

from dataclasses import dataclass

import numpy as np

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State


@dataclass(frozen=True)
class Blend(Scorer[Scores]):
    first: Scorer[Scores]
    second: Scorer[Scores]
    weight: float
    """The weight of the second scorer, from 0 to 1."""

    role = "blend"

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        return self.first, self.second

    def score(self, state: State, rows: Matrix, first: Scores, second: Scores) -> Scores:
        first_part, second_part = self.weighted(first, second)
        return first._replace(values=first_part + second_part)

    def weighted(self, first: Scores, second: Scores) -> tuple[np.ndarray, np.ndarray]:
        listed = first.candidates
        seconds = second.values if listed.is_full else second.matrix[listed.rows, listed.labels]
        return (1 - self.weight) * first.values, self.weight * seconds
