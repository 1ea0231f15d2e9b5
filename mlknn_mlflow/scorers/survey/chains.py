"""Classifier chains: each label's model also sees the earlier labels, in a shuffled order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.multioutput import ClassifierChain

from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Axis, Profile
from mlknn_mlflow.scorers.parameters import Count, parameter
from mlknn_mlflow.scorers.survey.base import (
    Reduction,
)


@dataclass(frozen=True)
class Chains(Reduction):
    chains: int = parameter(1, Count())

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        return [
            ClassifierChain(self.base_model(), order="random", random_state=seed).fit(rows, Y)
            for seed in range(self.chains)
        ]

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        return np.mean([chain.predict_proba(rows) for chain in models], axis=0)

    @classmethod
    def axes(cls, profile: Profile) -> Sequence[Axis]:
        return [*super().axes(profile), Axis("chains", (1, 3))]
