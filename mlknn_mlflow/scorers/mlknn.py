"""ML-kNN: the neighbours' votes, perhaps blended with a ridge, through a post-processor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors import DISTANCES, SEARCHES
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Axis, Point, Profile, SearchSpace
from mlknn_mlflow.scorers.base import Scorer, State
from mlknn_mlflow.scorers.blend import Blend
from mlknn_mlflow.scorers.neighbors import Neighbors
from mlknn_mlflow.scorers.parameters import Choice, Count, Number, parameter
from mlknn_mlflow.scorers.registry import POSTPROCESSORS, RIDGES, ScorerNames
from mlknn_mlflow.scorers.votes import VOTE_WEIGHTS, Votes

_MANY_TEXTS = 3_000
_NARROWER = (
    "Too slow on this data, and searched only if named: a blend, feature weights, and the "
    "post-processors that read the votes for all labels."
)
CLASSIC: Point = {"k": 10, "distance": "euclidean", "postprocessor": "bayes"}
STRONG: Point = {
    "k": 15,
    "distance": "manhattan",
    "postprocessor": "half",
    "vote_weights": "distance",
    "blend": 0.8,
}
"""It does well on most tables."""


@dataclass(frozen=True)
class MLkNN(Scorer):
    k: int = parameter(10, Count())
    distance: str = parameter("euclidean", Choice(DISTANCES))
    postprocessor: str = parameter("bayes", Choice(POSTPROCESSORS))
    vote_weights: str = parameter("uniform", Choice(VOTE_WEIGHTS))
    blend: float = parameter(0.0, Number(is_share=True))
    ridge: str = parameter("kernel", Choice(RIDGES))
    search: str = parameter("exact", Choice(SEARCHES))
    least_depth: int = 0
    """A graph at the largest k of a search serves every smaller one."""

    is_costly = False
    needs_all_labels = False

    @cached_property
    def inputs(self) -> tuple[Scorer, ...]:
        k, postprocessor = int(self.k), POSTPROCESSORS[self.postprocessor]
        depth = max(k + (self.vote_weights != "uniform"), self.least_depth)
        neighbors = Neighbors(self.distance, self.search, depth)
        for_all_labels = postprocessor.needs_all_labels or self.blend > 0
        votes: Scorer = Votes(neighbors, k, self.vote_weights, for_all_labels)
        if self.blend:
            votes = Blend(votes, RIDGES[self.ridge](), self.blend)
        return (postprocessor.after(votes, k, self.search),)

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        return inputs[0]

    @classmethod
    def space(cls, profile: Profile) -> SearchSpace:
        ridges, postprocessors = _suited(RIDGES, profile), _suited(POSTPROCESSORS, profile)
        distances, weights = tuple(DISTANCES), profile.feature_weights
        blends = (0.0, 0.25, 0.5, 0.7, 0.8, 0.9) if ridges else (0.0,)
        if profile.is_wide and _is_much_text(profile):  # these take minutes, and `learned` wins
            blends, distances, weights = (0.0,), ("euclidean", "cosine"), ("none",)
            postprocessors = tuple(
                name for name in postprocessors if not POSTPROCESSORS[name].needs_all_labels
            )
        published = [
            Axis("k", range(1, 101), _takes_votes),
            Axis("distance", distances, _takes_votes),
            Axis("postprocessor", postprocessors),
        ]
        if not profile.is_wide:
            return SearchSpace(published, baseline=CLASSIC)
        axes = [
            *published,
            Axis("scaling", profile.scalings),
            Axis("feature_weights", weights),
            Axis("vote_weights", tuple(VOTE_WEIGHTS), _takes_votes),
            Axis("blend", blends, _takes_votes),
            Axis(
                "ridge",
                ridges or tuple(RIDGES),
                lambda point: _takes_votes(point) and point["blend"] > 0,
            ),
        ]
        good = STRONG | ({"distance": "cosine"} if profile.has_sparse else {})
        starts = [
            good
            | {"postprocessor": name, "scaling": profile.scalings[-1], "feature_weights": "none"}
            for name in postprocessors
            if not POSTPROCESSORS[name].takes_votes
        ] + [
            good | {"scaling": scaling, "feature_weights": weights, "ridge": ridge}
            for scaling in profile.scalings
            for weights in ("covariance", "none")
            for ridge in ridges or [None]
        ]
        note = _NARROWER if _is_much_text(profile) or not profile.has_few_labels else None
        return SearchSpace(axes, starts, baseline=CLASSIC, note=note)

    @classmethod
    def title(cls, point: Point) -> str:
        return (
            "k={k} {distance} {postprocessor}" if _takes_votes(point) else "{postprocessor}"
        ).format_map(point)

    def shared_within(self, space: SearchSpace) -> Self:
        largest = [max(axis.values) for axis in space.axes if axis.name == "k"]
        return replace(self, least_depth=1 + max(largest, default=0))


def _takes_votes(point: Point) -> bool:
    return POSTPROCESSORS[point["postprocessor"]].takes_votes


def _is_much_text(profile: Profile) -> bool:
    return profile.has_text and not profile.has_measures and profile.n_rows >= _MANY_TEXTS


def _suited(scorers: ScorerNames, profile: Profile) -> tuple[str, ...]:
    return tuple(name for name, scorer in scorers.items() if not scorer.why_unsupported(profile))
