"""The neighbour graph, on which the votes build. It depends on neither k nor the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.neighbors import Graph, NeighborIndex
from mlknn_mlflow.neighbors.approximate import import_faiss
from mlknn_mlflow.neighbors.groups import leave_group_out
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Cost, Scorer, State, Training
from mlknn_mlflow.threads import seconds_on_one_thread

LARGEST_APPROXIMATE_SAMPLE = 100_000
_TIMED_ROWS = 256


@dataclass(frozen=True)
class Neighbors(Scorer):
    distance: str
    search: str
    depth: int

    role = "neighbors"
    keeps_rows = True
    can_be_chunked = True

    @property
    def largest_sample(self) -> int | None:
        return None if self.search == "exact" else LARGEST_APPROXIMATE_SAMPLE

    def fit(self, training: Training, *inputs: Any) -> State:
        return self._state(NeighborIndex(training.rows, self.distance, self.search), training)

    def restore(self, stored: State, training: Training) -> State:
        """Rebuild the stored index, which is exact if the fit found no good approximation."""
        index = NeighborIndex(training.rows, self.distance, approximation=stored["approximation"])
        return self._state(index, training)

    @staticmethod
    def index_in(state: State) -> NeighborIndex:
        return state["_index"]

    def _state(self, index: NeighborIndex, training: Training) -> State:
        depth = training.voters(self.depth)
        return {"approximation": index.approximation, "_index": index, "_depth": depth}

    def score(self, state: State, rows: Matrix, *inputs: Any) -> Graph:
        return state["_index"].query(rows, state["_depth"])

    def out_of_sample(self, state: State, training: Training, *inputs: Any) -> Graph:
        index, groups, depth = state["_index"], training.groups, state["_depth"]
        return leave_group_out(index, training.rows, self.distance, groups, depth, training.sample)

    def join(self, parts: Sequence[Graph]) -> Graph:
        return Graph(*map(np.vstack, zip(*parts, strict=True)))

    def requirements(self, state: State) -> list[str]:
        # By PyPI's name, whichever package brought it here.
        return [f"faiss-cpu=={import_faiss().__version__}"] if state["approximation"] else []

    def diagnostics(self, state: State) -> dict[str, float]:
        return {} if self.search == "exact" else {"neighbors/recall_at_10": state["_index"].recall}

    def cost(self, rows: Matrix) -> Cost | None:
        """Times the exact search on a few rows."""
        if self.search != "exact" and not sparse.issparse(rows):
            return None
        index = NeighborIndex(rows, self.distance)
        some = np.linspace(0, rows.shape[0] - 1, _TIMED_ROWS).astype(int)
        seconds = seconds_on_one_thread(lambda: index.leave_one_out(10, some)) / len(some)
        if not sparse.issparse(rows):  # each pair of dense training rows is measured only once
            remedy = "Try --search approximate, or spread the work with --scheduler."
            return Cost("Exact search", seconds, 0.5, remedy)
        remedy = (
            "Sparse rows are always searched exactly. Spread the work with --scheduler, or "
            "turn text into embeddings for --search approximate."
        )
        return Cost("Exact search", seconds, 1.0, remedy)
