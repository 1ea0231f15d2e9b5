"""ML-kNN: the neighbours' votes, perhaps blended with a partner, through a post-processor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors import DISTANCES, SEARCHES
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.axes import Point, Profile, SearchSpace
from mlknn_mlflow.scorers.base import Scorer, State
from mlknn_mlflow.scorers.blend import Blend
from mlknn_mlflow.scorers.mlknn_space import published_space, takes_votes, wide_space
from mlknn_mlflow.scorers.neighbors import Neighbors
from mlknn_mlflow.scorers.parameters import Choice, Count, Number, parameter
from mlknn_mlflow.scorers.registry import POSTPROCESSORS, RIDGES
from mlknn_mlflow.scorers.trees import Trees
from mlknn_mlflow.scorers.votes import VOTE_WEIGHTS, Votes


@dataclass(frozen=True)
class MLkNN(Scorer):
    k: int = parameter(10, Count())
    distance: str = parameter("euclidean", Choice(DISTANCES))
    postprocessor: str = parameter("bayes", Choice(POSTPROCESSORS))
    vote_weights: str = parameter("uniform", Choice(VOTE_WEIGHTS))
    blend: float = parameter(0.0, Number(is_share=True))
    partner: str = parameter("ridge", Choice(("ridge", "trees")))
    ridge: str = parameter("kernel", Choice(RIDGES))
    search: str = parameter("exact", Choice(SEARCHES))
    least_depth: int = 0
    """A graph at the largest k of a search serves every smaller one."""

    is_costly = False
    needs_all_labels = False

    @cached_property
    def inputs(self) -> tuple[Scorer, ...]:
        k, postprocessor = int(self.k), POSTPROCESSORS[self.postprocessor]
        if not postprocessor.takes_votes:
            return (self._blended(postprocessor(self.search, self._partner)),)
        depth = max(k + (self.vote_weights != "uniform"), self.least_depth)
        neighbors = Neighbors(self.distance, self.search, depth)
        votes = Votes(
            neighbors, k, self.vote_weights, postprocessor.needs_all_labels or self.blend > 0
        )
        return (postprocessor(self._blended(votes), k),)

    @property
    def _partner(self) -> Scorer | None:
        if not self.blend:
            return None
        return Trees() if self.partner == "trees" else RIDGES[self.ridge]()

    def _blended(self, scorer: Scorer) -> Scorer:
        return Blend(scorer, self._partner, self.blend) if self._partner else scorer

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Scores:
        return inputs[0]

    @classmethod
    def space(cls, profile: Profile) -> SearchSpace:
        return wide_space(profile) if profile.is_wide else published_space(profile)

    @classmethod
    def title(cls, point: Point) -> str:
        return (
            "k={k} {distance} {postprocessor}" if takes_votes(point) else "{postprocessor}"
        ).format_map(point)

    def shared_within(self, space: SearchSpace) -> Self:
        largest = [max(axis.values) for axis in space.axes if axis.name == "k"]
        return replace(self, least_depth=1 + max(largest, default=0))
