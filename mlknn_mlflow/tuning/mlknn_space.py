"""The two spaces in which ML-kNN is searched."""

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.estimators.encoding import Encoded, Encoder
from mlknn_mlflow.estimators.inputs import as_rows, read_table
from mlknn_mlflow.estimators.postprocessors import POSTPROCESSORS
from mlknn_mlflow.estimators.space import FEATURE_WEIGHTS
from mlknn_mlflow.estimators.votes import VOTE_WEIGHTS
from mlknn_mlflow.neighbors import DISTANCES
from mlknn_mlflow.tuning.space import Axis, Point, SearchSpace

CLASSIC: Point = {"k": 10, "distance": "euclidean", "postprocessor": "bayes"}
_KERNEL_ROWS = 6_000  # its fit takes cubic time, and a search makes dozens
_PAPER_AXES = (
    Axis("k", range(1, 101)),
    Axis("distance", tuple(DISTANCES)),
    Axis("postprocessor", tuple(POSTPROCESSORS)),
)


def mlknn_space(data: Dataset, objective: str, wide: bool) -> SearchSpace:
    if not wide:
        return SearchSpace(_PAPER_AXES, baseline=CLASSIC)
    encoded = encode_all(data)
    scalings = useful_scalings(encoded)
    has_sparse = encoded.counts is not None or encoded.tokens is not None
    ridges = ["kernel"] if len(data.Y) <= _KERNEL_ROWS else []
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


def encode_all(data: Dataset) -> Encoded:
    """The training rows' features, only to see what kinds there are."""
    return Encoder.fit(read_table(as_rows(data.X), data.schema, "tune"), data.schema)[1]


def useful_scalings(encoded: Encoded) -> tuple[str, ...]:
    """Leave out the scalings that would give the same rows as another."""
    counts = encoded.counts
    scalings = ["none"]
    if encoded.measures.shape[1]:
        scalings = ["quantile", "standard", "none"]
    elif counts is not None and (counts.data != 1).any():
        scalings = ["standard", "none"]
    return tuple(scalings) if counts is None else (*scalings, "tfidf")
