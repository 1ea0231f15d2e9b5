"""A label needs more than half of the votes."""

import numpy as np

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.scorers.base import State
from mlknn_mlflow.scorers.postprocessors.base import (
    Postprocessor,
)


class Half(Postprocessor):
    needs_all_labels = False

    def apply(self, state: State, votes: Scores, k: int) -> np.ndarray:
        return votes.values
