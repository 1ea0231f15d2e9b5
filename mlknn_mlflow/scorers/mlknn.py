"""ML-kNN as a chain of scorers, and the configurations that a search tries for it."""

from dataclasses import dataclass

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors import DISTANCES, SEARCHES
from mlknn_mlflow.scorers.base import Learner, Scorer
from mlknn_mlflow.scorers.blend import Blend
from mlknn_mlflow.scorers.parameters import Choice, Count, Number, parameter
from mlknn_mlflow.scorers.registry import POSTPROCESSORS, RIDGES, ScorerNames
from mlknn_mlflow.scorers.search_space import Axis, DataProfile, Params, SearchSpace
from mlknn_mlflow.scorers.trees import Trees
from mlknn_mlflow.scorers.votes import VOTE_WEIGHTS, Neighbors, Votes

_LARGEST_APPROXIMATE_SAMPLE = 100_000

CLASSIC: Params = {"k": 10, "distance": "euclidean", "postprocessor": "bayes"}
STRONG: Params = {
    "k": 15,
    "distance": "manhattan",
    "postprocessor": "half",
    "vote_weights": "distance",
    "blend": 0.8,
}
"""This configuration does well on most tables."""

_BLENDS = 0.0, 0.25, 0.5, 0.7, 0.8, 0.9
_MANY_TEXTS = 3_000
# With more rows, fitting a ridge for each scaling and weighting would take most of a search.
_MANY_ROWS = 1_600
_NARROWER = (
    "Too slow on this data, and searched only if named: a blend, feature weights, and the "
    "post-processors that read the votes for all labels."
)


@dataclass(frozen=True)
class MLkNN(Learner):
    k: int = parameter(10, Count())
    distance: str = parameter("euclidean", Choice(DISTANCES))
    postprocessor: str = parameter("bayes", Choice(POSTPROCESSORS))
    vote_weights: str = parameter("uniform", Choice(VOTE_WEIGHTS))
    smoothing: float = parameter(1.0, Number())
    blend: float = parameter(0.0, Number(is_share=True))
    partner: str = parameter("ridge", Choice(("ridge", "trees")))
    ridge: str = parameter("kernel", Choice(RIDGES))
    search: str = parameter("exact", Choice(SEARCHES))

    @property
    def is_learned(self) -> bool:
        return self.postprocessor == "learned"

    @property
    def largest_sample(self) -> int | None:
        """The most training rows that are scored out of sample, or None for all of them."""
        is_sampled = self.search == "approximate" and not self.is_learned
        return _LARGEST_APPROXIMATE_SAMPLE if is_sampled else None

    def scorer(self, neighbor_depth: int = 0) -> Scorer[Scores]:
        k, postprocessor = int(self.k), POSTPROCESSORS[self.postprocessor]
        if self.is_learned:
            return self._blended(postprocessor(self.search, self._partner))
        # Weights by distance fall to zero at the next neighbour, so they need one more.
        depth = max(k + (self.vote_weights != "uniform"), neighbor_depth)
        neighbors = Neighbors(self.distance, self.search, depth)
        for_all_labels = postprocessor.needs_all_labels or self.blend > 0
        votes = self._blended(Votes(neighbors, k, self.vote_weights, for_all_labels))
        if self.postprocessor == "bayes":
            return postprocessor(votes, k, self.smoothing)
        return postprocessor(votes, k)

    @property
    def _partner(self) -> Scorer[Scores] | None:
        if not self.blend:
            return None
        return Trees() if self.partner == "trees" else RIDGES[self.ridge]()

    def _blended(self, scorer: Scorer[Scores]) -> Scorer[Scores]:
        return Blend(scorer, self._partner, self.blend) if self._partner else scorer

    @classmethod
    def space(cls, profile: DataProfile) -> SearchSpace:
        return wide_space(profile) if profile.is_wide else published_space(profile)

    @classmethod
    def why_unsupported(cls, profile: DataProfile) -> str | None:
        return None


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
    partners += [{"partner": "trees"}] if Trees.suit(profile) else []
    is_much_text = profile.has_text and not profile.has_measures and profile.n_rows >= _MANY_TEXTS
    # On much text the other post-processors take minutes, and `learned` nearly always wins.
    if is_much_text:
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
            lambda params: params["blend"] > 0,
        ),
        Axis(
            "ridge",
            _suited(RIDGES, profile) or tuple(RIDGES),
            lambda params: params["blend"] > 0 and params["partner"] == "ridge",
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
    """Order the first trials. With many rows, each partner gets only one trial."""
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
