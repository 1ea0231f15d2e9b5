"""From a neighbour graph to each row's votes for each label."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.neighbors import Graph


def _falling(distances: np.ndarray, k: int) -> np.ndarray:
    """Linear in the distance, down to zero at the (k+1)-th neighbour, and k in all."""
    weights = distances[:, : k + 1][:, -1:] - distances[:, :k]
    all_equally_far = weights[:, 0] <= 1e-12 * distances[:, 0]
    weights[all_equally_far] = 1
    return weights * (k / weights.sum(axis=1, keepdims=True))


VOTE_WEIGHTS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "uniform": lambda distances, k: np.ones((len(distances), k)),
    "distance": _falling,
}


def count_votes(graph: Graph, labels: sparse.csr_matrix, k: int, weighting: str) -> np.ndarray:
    """Sum the labels of each row's first k neighbours; shape (n_rows, n_labels)."""
    if graph.indices[:, :k].max(initial=0) >= labels.shape[0]:  # the kernel checks no bounds
        raise ValueError("A neighbour is not among the training rows.")
    weights = VOTE_WEIGHTS[weighting](graph.distances, k)
    votes = np.zeros((len(weights), labels.shape[1]))
    _add_votes(graph.indices, weights, labels.indptr, labels.indices, votes)
    return votes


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
