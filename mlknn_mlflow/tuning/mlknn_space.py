"""The two spaces in which ML-kNN is searched."""

from mlknn_mlflow.estimators.postprocessors import POSTPROCESSORS
from mlknn_mlflow.estimators.votes import VOTE_WEIGHTS
from mlknn_mlflow.features.space import FEATURE_WEIGHTS
from mlknn_mlflow.neighbors import DISTANCES
from mlknn_mlflow.tuning.profile import Profile
from mlknn_mlflow.tuning.space import Axis, Point, SearchSpace

CLASSIC: Point = {"k": 10, "distance": "euclidean", "postprocessor": "bayes"}
_KERNEL_ROWS = 6_000  # its fit takes cubic time, and a search makes dozens
_PAPER_AXES = (
    Axis("k", range(1, 101)),
    Axis("distance", tuple(DISTANCES)),
    Axis("postprocessor", tuple(POSTPROCESSORS)),
)


def mlknn_space(profile: Profile, objective: str, wide: bool) -> SearchSpace:
    if not wide:
        return SearchSpace(_PAPER_AXES, baseline=CLASSIC)
    scalings, has_sparse = profile.scalings, profile.has_sparse
    ridges = ["kernel"] if len(profile.data.Y) <= _KERNEL_ROWS else []
    if has_sparse or not ridges:
        ridges.append("linear")
    axes = [
        *_PAPER_AXES,
        Axis("scaling", scalings),
        Axis("feature_weights", tuple(FEATURE_WEIGHTS)),
        Axis("vote_weights", tuple(VOTE_WEIGHTS)),
        Axis("blend", (0.0, 0.25, 0.5, 0.7, 0.8, 0.9)),
        Axis("ridge", ridges, when=lambda point: point["blend"] > 0),
    ]
    good = {
        "k": 15,
        "distance": "cosine" if has_sparse else "manhattan",
        "postprocessor": "half",
        "vote_weights": "distance",
        "blend": 0.8,
    }
    starts = [
        good | {"scaling": scaling, "feature_weights": weights, "ridge": ridge}
        for scaling in scalings
        for weights in ("covariance", "none")
        for ridge in ridges
    ]
    return SearchSpace(axes, starts, fixed={"cut_for": objective}, baseline=CLASSIC)
