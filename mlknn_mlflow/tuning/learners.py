"""The learners that can compete in a search."""

from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.estimators import MLkNNClassifier, MultiLabelClassifier
from mlknn_mlflow.tuning.mlknn_space import mlknn_space
from mlknn_mlflow.tuning.space import Point, SearchSpace

Target = Literal["multi-label", "multi-class", "binary"]


class Learner(NamedTuple):
    build: Callable[..., MultiLabelClassifier]
    """Takes a point of the space as keyword arguments."""
    space: Callable[[Dataset, str, bool], SearchSpace]
    """(data, objective, whether the space is wide) → the points to search."""
    targets: Collection[Target]
    title: Callable[[Point], str]
    """A short name that tells this learner's trials apart."""
    obstacle: Callable[[Dataset], str | None] = lambda data: None
    """Why the learner cannot cope with this data, if so."""


def target_of(data: Dataset) -> Target:
    if not data.schema.multiclass:
        return "multi-label"
    return "binary" if data.Y.shape[1] == 2 else "multi-class"


LEARNERS: dict[str, Learner] = {
    "mlknn": Learner(
        MLkNNClassifier,
        mlknn_space,
        ("multi-label", "multi-class", "binary"),
        "k={k} {distance} {postprocessor}".format_map,
    ),
}
