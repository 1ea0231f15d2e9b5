"""What is worth searching in the learners other than ML-kNN, and what they can afford."""

from collections.abc import Callable, Sequence

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.features.space import FEATURE_WEIGHTS
from mlknn_mlflow.tuning.profile import Profile
from mlknn_mlflow.tuning.space import Axis, Point, SearchSpace

_MOST_PAIRS = 2_000
# Kernel SVMs and kNN compare every pair of rows, once per label. This many take seconds per fit.
_MOST_COMPARISONS = 50_000_000
_C = Axis("C", (0.003, 0.03, 0.3, 3.0, 30.0))
_K = Axis("k", range(1, 51))

OwnAxes = Callable[[Dataset], tuple[Sequence[Axis], Sequence[Point]]]
"""data → a learner's own axes, and good points on them."""


def _compares_rows_in_time(data: Dataset) -> bool:
    return len(data.Y) ** 2 * data.Y.shape[1] <= _MOST_COMPARISONS


def _kernel(data: Dataset) -> Axis:
    return Axis("kernel", ("rbf", "linear") if _compares_rows_in_time(data) else ("linear",))


def logistic_axes(data: Dataset) -> tuple[list[Axis], list[Point]]:
    return [_C], [{"C": 0.3}, {"C": 30.0}]


def svm_axes(data: Dataset) -> tuple[list[Axis], list[Point]]:
    return [_C, _kernel(data)], [{"C": 3.0}, {"C": 0.3, "kernel": "linear"}]


def knn_axes(data: Dataset) -> tuple[list[Axis], list[Point]]:
    return [_K], [{"k": 10}]


def tree_axes(data: Dataset) -> tuple[list[Axis], list[Point]]:
    axes = [Axis("min_samples_leaf", range(1, 51)), Axis("max_depth", (4, 8, 16, 64))]
    return axes, [{"min_samples_leaf": 10, "max_depth": 16}]


def reduction_axes(*own: Axis) -> OwnAxes:
    """The base model and its parameters, then those of the reduction itself."""

    def axes(data: Dataset) -> tuple[list[Axis], list[Point]]:
        bases = ("logistic", "svm", "knn") if _compares_rows_in_time(data) else ("logistic", "svm")
        of_base = [
            Axis("base", bases),
            _C._replace(when=lambda point: point["base"] != "knn"),
            _kernel(data)._replace(when=lambda point: point["base"] == "svm"),
            _K._replace(when=lambda point: point["base"] == "knn"),
        ]
        starts = [{"base": base, "C": 3.0 if base == "svm" else 0.3, "k": 10} for base in bases]
        return [*of_base, *own], starts

    return axes


def learner_space(
    learner: str, own_axes: OwnAxes, profile: Profile, objective: str, wide: bool
) -> SearchSpace:
    """A wide space adds the feature preparation and the cut, as it does for ML-kNN."""
    axes, starts = own_axes(profile.data)
    if not wide:
        return SearchSpace(axes, starts, fixed={"learner": learner})
    preparation = [
        Axis("scaling", profile.scalings),
        Axis("feature_weights", tuple(FEATURE_WEIGHTS)),
    ]
    fixed = {"learner": learner, "cut_for": objective}
    return SearchSpace([*axes, *preparation], starts, fixed)


def too_many_pairs(data: Dataset) -> str | None:
    n_labels = data.Y.shape[1]
    pairs = n_labels * (n_labels - 1) // 2
    if pairs <= _MOST_PAIRS:
        return None
    return f"{n_labels:,} labels need {pairs:,} pairwise models, and the limit is {_MOST_PAIRS:,}."
