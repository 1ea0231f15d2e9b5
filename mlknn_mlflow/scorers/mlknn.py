"""ML-kNN: the neighbours' votes, perhaps blended with a partner, through a post-processor."""

from dataclasses import dataclass

from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.neighbors import DISTANCES, SEARCHES
from mlknn_mlflow.scorers.base import Learner, Scorer
from mlknn_mlflow.scorers.blend import Blend
from mlknn_mlflow.scorers.mlknn_space import published_space, wide_space
from mlknn_mlflow.scorers.parameters import Choice, Count, Number, parameter
from mlknn_mlflow.scorers.registry import POSTPROCESSORS, RIDGES
from mlknn_mlflow.scorers.search_space import DataProfile, SearchSpace
from mlknn_mlflow.scorers.trees import Trees
from mlknn_mlflow.scorers.votes import VOTE_WEIGHTS, Neighbors, Votes

_LARGEST_APPROXIMATE_SAMPLE = 100_000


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
