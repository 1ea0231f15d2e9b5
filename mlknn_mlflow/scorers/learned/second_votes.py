"""The neighbours vote again, each by how well all its labels agree with the row's SVMs.

Labels come in bundles. A neighbour whose other labels fit the row is likelier right on this one.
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

_STEEPNESS = 4  # from a margin to a rough probability


@dataclass(frozen=True)
class SecondVotes(Scorer[np.ndarray]):
    """For each shortlisted label: that vote, and one in which only the very nearest rows count."""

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
    """`places` holds each label's place on the row's list, from 1."""
    (neighbors, similarities), (listed, chances), (starts, labels) = graph, shortlist, known
    for row in range(len(listed)):
        expected, agreeing_total, near_total = 0.0, 1e-9, 1e-9
        for place, label in enumerate(listed[row]):
            places[label] = place + 1
            expected += chances[row, place]
        for rank, neighbor in enumerate(neighbors[row]):
            own, shared = labels[starts[neighbor] : starts[neighbor + 1]], 0.0
            for label in own:
                shared += chances[row, places[label] - 1] if places[label] else 0.0
            agreement = 2 * shared / (expected + len(own) + 1e-9)
            agreeing, near = (
                similarities[row, rank] ** 3 * agreement**2,
                similarities[row, rank] ** 8,
            )
            agreeing_total, near_total = agreeing_total + agreeing, near_total + near
            for label in own:
                if places[label]:
                    votes[row, places[label] - 1, 0] += agreeing
                    votes[row, places[label] - 1, 1] += near
        for place, label in enumerate(listed[row]):
            places[label] = 0
            votes[row, place, 0] /= agreeing_total
            votes[row, place, 1] /= near_total
