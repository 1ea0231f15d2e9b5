"""What the ridges share."""

from typing import Any

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.scorers.base import Scorer, State, Training

RESOLUTION = 1e-12  # sparse rows are not centred, so differences below this share are rounding


class Ridge(Scorer):
    """Its fit yields the out-of-sample scores at little further cost."""

    role = "ridge"

    def out_of_sample(self, state: State, training: Training, *inputs: Any) -> Scores:
        state = state if "_out_of_sample" in state else self.fit(training)  # they are not stored
        return Scores.of(training.sampled(state["_out_of_sample"]))
