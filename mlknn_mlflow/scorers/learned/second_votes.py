"""A second vote, in which neighbours count by how well their labels agree with the row's SVMs.

Labels are correlated. If a neighbour's other labels fit the row, this one probably does too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.neighbors.graph import Graph
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training
from mlknn_mlflow.scorers.learned.shortlist import Evidence, Shortlist
from mlknn_mlflow.scorers.learned.svms import LabelSvms
from mlknn_mlflow.scorers.votes import Neighbors
from mlknn_mlflow.threads import run_in_blocks

_STEEPNESS = 4  # This slope turns an SVM margin into a rough probability.


@dataclass(frozen=True)
class SecondVotes(Scorer[np.ndarray]):
    """Give each shortlisted label two votes: the second vote, and one of only the nearest rows."""

    neighbors: Neighbors
    shortlist: Shortlist
    svms: LabelSvms

    role = "second_votes"
    is_cached = True

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        return self.neighbors, self.shortlist, self.svms

    def fit(self, training: Training, *inputs: object) -> State:
        return self.restore({}, training)

    def restore(self, stored: State, training: Training) -> State:
        return {"_labels": training.labels}

    def score(
        self, state: State, rows: Matrix, graph: Graph, evidence: Evidence, margins: np.ndarray
    ) -> np.ndarray:
        labels = state["_labels"]
        votes = np.zeros((*margins.shape, 2), np.float32)

        def fill(block: slice) -> None:
            _vote(
                (graph.indices[block], (1 - graph.distances[block]).clip(0, 1)),
                (evidence.labels[block], expit(_STEEPNESS * margins[block])),
                (labels.indptr, labels.indices),
                np.zeros(labels.shape[1], np.int32),
                votes[block],
            )

        run_in_blocks(fill, len(votes), 1e-5, most_rows=4096)
        return votes


@kernel
def _vote(
    graph: tuple, shortlist: tuple, known: tuple, places: np.ndarray, votes: np.ndarray
) -> None:
    """Count the votes. `places` holds each label's position on the row's shortlist, from 1."""
    (neighbors, similarities), (listed, probabilities), (starts, labels) = graph, shortlist, known
    for row in range(len(listed)):
        expected, agreeing_total, near_total = 0.0, 1e-9, 1e-9
        for place, label in enumerate(listed[row]):
            places[label] = place + 1
            expected += probabilities[row, place]
        for rank, neighbor in enumerate(neighbors[row]):
            neighbor_labels, shared = labels[starts[neighbor] : starts[neighbor + 1]], 0.0
            for label in neighbor_labels:
                shared += probabilities[row, places[label] - 1] if places[label] else 0.0
            agreement = 2 * shared / (expected + len(neighbor_labels) + 1e-9)
            agreeing, near = (
                similarities[row, rank] ** 3 * agreement**2,
                similarities[row, rank] ** 8,
            )
            agreeing_total, near_total = agreeing_total + agreeing, near_total + near
            for label in neighbor_labels:
                if places[label]:
                    votes[row, places[label] - 1, 0] += agreeing
                    votes[row, places[label] - 1, 1] += near
        for place, label in enumerate(listed[row]):
            places[label] = 0
            votes[row, place, 0] /= agreeing_total
            votes[row, place, 1] /= near_total
