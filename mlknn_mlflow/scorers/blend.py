"""A weighted mean of two scorers that have the same candidates."""

from dataclasses import dataclass
from typing import Any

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
        first, second = inputs
        return first._replace(values=(1 - self.weight) * first.values + self.weight * second.values)
