"""The learners that can compete in a search."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Literal, NamedTuple

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.estimators import MLkNNClassifier, MultiLabelClassifier
from mlknn_mlflow.estimators.learners import LearnerClassifier
from mlknn_mlflow.tuning import learner_spaces as spaces
from mlknn_mlflow.tuning.mlknn_space import mlknn_space
from mlknn_mlflow.tuning.profile import Profile
from mlknn_mlflow.tuning.space import Axis, Point, SearchSpace

Target = Literal["multi-label", "multi-class", "binary"]


class Learner(NamedTuple):
    build: Callable[..., MultiLabelClassifier]
    """Takes a point of the space as keyword arguments."""
    space: Callable[[Profile, str, bool], SearchSpace]
    """(profile, objective, whether the space is wide) → the points to search."""
    targets: Collection[Target]
    title: Callable[[Point], str]
    """A short name that tells this learner's trials apart."""
    obstacle: Callable[[Dataset], str | None] = lambda data: None
    """Why the learner cannot cope with this data, if so."""


def target_of(data: Dataset) -> Target:
    if not data.schema.multiclass:
        return "multi-label"
    return "binary" if data.Y.shape[1] == 2 else "multi-class"


def _title(point: Point) -> str:
    words = [point[name] for name in ("learner", "base", "kernel") if name in point]
    numbers = [f"{name}={point[name]}" for name in ("C", "k", "min_samples_leaf") if name in point]
    return " ".join(words + numbers)


def _declare(
    name: str,
    target: Target,
    axes: spaces.OwnAxes,
    obstacle: Callable[[Dataset], str | None] = lambda data: None,
) -> dict[str, Learner]:
    build = partial(LearnerClassifier, learner=name)
    space = partial(spaces.learner_space, name, axes)
    return {name: Learner(build, space, (target,), _title, obstacle)}


_BASE = spaces.reduction_axes()

LEARNERS: dict[str, Learner] = {
    "mlknn": Learner(
        MLkNNClassifier,
        mlknn_space,
        ("multi-label", "multi-class", "binary"),
        "k={k} {distance} {postprocessor}".format_map,
    ),
    **_declare("binary_relevance", "multi-label", _BASE),
    **_declare("classifier_chain", "multi-label", spaces.reduction_axes(Axis("chains", (1, 3)))),
    **_declare("calibrated_label_ranking", "multi-label", _BASE, spaces.too_many_pairs),
    **_declare("mldt", "multi-label", spaces.tree_axes),
    **_declare("softmax", "multi-class", spaces.logistic_axes),
    **_declare("one_vs_one", "multi-class", _BASE, spaces.too_many_pairs),
    **_declare("one_vs_rest", "multi-class", _BASE),
    **_declare("ecoc", "multi-class", spaces.reduction_axes(Axis("code_size", (1.5, 3.0)))),
    **_declare("logistic", "binary", spaces.logistic_axes),
    **_declare("svm", "binary", spaces.svm_axes),
    **_declare("knn", "binary", spaces.knn_axes),
}
