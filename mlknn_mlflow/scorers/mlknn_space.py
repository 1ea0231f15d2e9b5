"""The points that a search tries for ML-kNN, and in which order. Effort is spent by cost."""

from mlknn_mlflow.neighbors import DISTANCES
from mlknn_mlflow.scorers.registry import POSTPROCESSORS, RIDGES, ScorerNames
from mlknn_mlflow.scorers.search_space import Axis, DataProfile, Params, SearchSpace
from mlknn_mlflow.scorers.trees import Trees
from mlknn_mlflow.scorers.votes import VOTE_WEIGHTS

CLASSIC: Params = {"k": 10, "distance": "euclidean", "postprocessor": "bayes"}
STRONG: Params = {
    "k": 15,
    "distance": "manhattan",
    "postprocessor": "half",
    "vote_weights": "distance",
    "blend": 0.8,
}
"""It does well on most tables."""

_BLENDS = 0.0, 0.25, 0.5, 0.7, 0.8, 0.9
_MANY_TEXTS = 3_000
_MANY_ROWS = 1_600  # beyond these, a ridge for each scaling and weighting takes most of a search
_NARROWER = (
    "Too slow on this data, and searched only if named: a blend, feature weights, and the "
    "post-processors that read the votes for all labels."
)


def takes_votes(params: Params) -> bool:
    """Tell whether k, the distance and the vote weights matter. `learned` has its own."""
    return params["postprocessor"] != "learned"


def published_space(profile: DataProfile) -> SearchSpace:
    axes = _published_axes(profile, tuple(DISTANCES), _suited(POSTPROCESSORS, profile))
    return SearchSpace(axes, baseline=CLASSIC)


def wide_space(profile: DataProfile) -> SearchSpace:
    distances, weights = tuple(DISTANCES), profile.feature_weights
    postprocessors = _suited(POSTPROCESSORS, profile)
    partners = [{"partner": "ridge", "ridge": name} for name in _suited(RIDGES, profile)]
    partners += [] if Trees.why_unsupported(profile) else [{"partner": "trees"}]
    is_much_text = profile.has_text and not profile.has_measures and profile.n_rows >= _MANY_TEXTS
    if is_much_text:  # the rest takes minutes, and `learned` wins
        distances, weights, partners = ("euclidean", "cosine"), ("none",), []
        postprocessors = tuple(
            name for name in postprocessors if not POSTPROCESSORS[name].needs_all_labels
        )
    axes = [
        *_published_axes(profile, distances, postprocessors),
        Axis("scaling", profile.scalings),
        Axis("feature_weights", weights),
        Axis("vote_weights", tuple(VOTE_WEIGHTS), takes_votes),
        Axis("blend", _BLENDS if partners else (0.0,)),
        Axis(
            "partner",
            tuple({each["partner"]: 0 for each in partners}) or ("ridge",),
            lambda point: point["blend"] > 0,
        ),
        Axis(
            "ridge",
            _suited(RIDGES, profile) or tuple(RIDGES),
            lambda point: point["blend"] > 0 and point["partner"] == "ridge",
        ),
    ]
    note = _NARROWER if is_much_text or not profile.has_few_labels else None
    order = _order(profile, partners, "learned" in postprocessors)
    return SearchSpace(axes, baseline=CLASSIC, note=note, **order)


def _published_axes(
    profile: DataProfile, distances: tuple[str, ...], postprocessors: tuple[str, ...]
) -> list[Axis]:
    axes = [
        Axis("k", range(1, 101), takes_votes),
        Axis("distance", distances, takes_votes),
        Axis("postprocessor", postprocessors),
    ]
    if "smoothing" in profile.narrowed_axes:  # It matters too little to be searched by default.
        axes.append(Axis("smoothing", (1.0,), lambda params: params["postprocessor"] == "bayes"))
    return axes


def _order(profile: DataProfile, partners: list[Params], has_learned: bool) -> dict:
    """On many rows the votes alone choose the features' form, and each partner gets one try."""
    good = STRONG | ({"distance": "cosine"} if profile.has_sparse else {})
    forms = [
        good | {"scaling": scaling, "feature_weights": weights}
        for scaling in profile.scalings
        for weights in ("covariance", "none")
    ]
    learned = {"postprocessor": "learned", "blend": 0.0}
    first = [forms[-1] | learned] if has_learned and profile.has_text else []
    trees = [
        each | {"blend": 0.9, "postprocessor": "half"}
        for each in partners
        if each["partner"] == "trees"
    ]
    ridges = [each for each in partners if each["partner"] == "ridge"]
    if profile.n_rows <= _MANY_ROWS:
        starts = [form | ridge for form in forms for ridge in ridges or [{}]]
        return {"starts": first + starts, "follow_ups": trees, "settled": ["partner"] * len(trees)}
    follow_ups = [
        *(ridge | {"blend": 0.8} for ridge in ridges),
        *trees,
        *({"feature_weights": weights} for weights in ("covariance", "none")),
        *([learned | {"blend": 0.25}] if has_learned else []),
    ]
    return {
        "starts": first + [form | {"blend": 0.0} for form in forms],
        "follow_ups": follow_ups,
        "settled": ("scaling", "feature_weights", "partner", "ridge"),
    }


def _suited(scorers: ScorerNames, profile: DataProfile) -> tuple[str, ...]:
    return tuple(name for name, scorer in scorers.items() if not scorer.why_unsupported(profile))
