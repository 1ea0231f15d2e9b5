"""The nearest training rows, and the share of them that carry each label."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.limits import require_memory
from mlknn_mlflow.metrics import Candidates, Scores
from mlknn_mlflow.neighbors import Graph, NeighborIndex
from mlknn_mlflow.neighbors.approximate import import_faiss
from mlknn_mlflow.neighbors.graph import join_graphs
from mlknn_mlflow.neighbors.groups import leave_group_out
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training
from mlknn_mlflow.scorers.search_space import are_few_labels
from mlknn_mlflow.threads import share_rows


@dataclass(frozen=True)
class Neighbors(Scorer[Graph]):
    """The nearest `depth` training rows. They depend on neither k nor the labels."""

    distance: str
    search: str
    depth: int

    role = "neighbors"
    is_cached = True

    def fit(self, training: Training) -> State:
        return self._state(NeighborIndex(training.rows, self.distance, self.search), training)

    def restore(self, stored: State, training: Training) -> State:
        """Rebuild the stored index. It is exact if the fit found no good approximation."""
        index = NeighborIndex(training.rows, self.distance, approximation=stored["approximation"])
        return self._state(index, training)

    def _state(self, index: NeighborIndex, training: Training) -> State:
        depth = training.voters(self.depth)
        return {"approximation": index.approximation, "_index": index, "_depth": depth}

    def score(self, state: State, rows: Matrix) -> Graph:
        query = partial(_query, state["_index"], rows, state["_depth"])
        return join_graphs(share_rows(query, rows.shape[0], None))

    def out_of_sample(self, state: State, training: Training) -> Graph:
        rows, groups, depth = training.rows, training.groups, state["_depth"]
        query = partial(leave_group_out, state["_index"], rows, self.distance, groups, depth)
        return join_graphs(share_rows(query, rows.shape[0], training.sample))

    def requirements(self, state: State) -> list[str]:
        # This is the name on PyPI, even if another distribution installed faiss here.
        return [f"faiss-cpu=={import_faiss().__version__}"] if state["approximation"] else []


def _query(index: NeighborIndex, rows: Matrix, depth: int, positions: np.ndarray | None) -> Graph:
    return index.query(rows if positions is None else rows[positions], depth)


def _falling(distances: np.ndarray, k: int) -> np.ndarray:
    """Return weights that sum to k and fall linearly to zero at the (k+1)-th neighbour."""
    weights = distances[:, : k + 1][:, -1:] - distances[:, :k]
    all_equally_far = weights[:, 0] <= 1e-12 * distances[:, 0]
    weights[all_equally_far] = 1
    return weights * (k / weights.sum(axis=1, keepdims=True))


VOTE_WEIGHTS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "uniform": lambda distances, k: np.ones((len(distances), k)),
    "distance": _falling,
}


@dataclass(frozen=True)
class Votes(Scorer[Scores]):
    """Score labels by the neighbours' votes. With many labels, only theirs are candidates."""

    neighbors: Neighbors
    k: int
    weights: str
    for_all_labels: bool = False
    """Whether every label is a candidate, even if there are many."""

    role = "votes"

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        return (self.neighbors,)

    def fit(self, training: Training, graph: Graph) -> State:
        n_rows, n_labels = training.sample_labels.shape
        are_few = are_few_labels(n_rows, n_labels)
        if self.for_all_labels and not are_few:
            require_memory(n_rows + n_labels, n_labels, 32, "labels")
        is_dense = self.for_all_labels or are_few
        return self.restore({"is_dense": is_dense}, training)

    def restore(self, stored: State, training: Training) -> State:
        return stored | {"_labels": training.labels, "_k": training.voters(self.k)}

    def score(self, state: State, rows: Matrix, graph: Graph) -> Scores:
        labels, k = state["_labels"], state["_k"]
        neighbors, weights = graph.indices, VOTE_WEIGHTS[self.weights](graph.distances, k)
        # Neither the kernel nor SciPy's product checks the bounds of these indices.
        if neighbors.shape[1] < k or neighbors[:, :k].max(initial=0) >= labels.shape[0]:
            raise ValueError("A neighbour is not among the training rows.")
        if state["is_dense"]:
            votes = np.zeros((len(weights), labels.shape[1]))
            _add_votes(neighbors, weights, labels.indptr, labels.indices, votes)
            return Scores.of(votes / k)
        starts, shape = np.arange(len(weights) + 1) * k, (len(weights), labels.shape[0])
        voters = sparse.csr_array((weights.ravel(), neighbors[:, :k].ravel(), starts), shape)
        cast = (voters @ labels).sorted_indices()
        candidates = Candidates(cast.indptr.astype(np.int64), cast.indices, labels.shape[1])
        return Scores(candidates, cast.data / k)


@kernel
def _add_votes(
    neighbors: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    votes: np.ndarray,
) -> None:
    for row in range(len(weights)):
        for rank in range(weights.shape[1]):
            neighbor = neighbors[row, rank]
            for place in range(starts[neighbor], starts[neighbor + 1]):
                votes[row, labels[place]] += weights[row, rank]
