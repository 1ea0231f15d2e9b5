"""Shortlist each row's likely labels, from its neighbours' votes and label names in its text."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.metrics import Candidates
from mlknn_mlflow.neighbors import Graph
from mlknn_mlflow.neighbors.rare_terms import RareTermIndex
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Scorer, State, Training, require_consistent
from mlknn_mlflow.scorers.votes import Neighbors
from mlknn_mlflow.threads import run_in_blocks

_LENGTH, _LENGTH_FOR_MANY, _MANY_LABELS = 48, 96, 5_000
DEPTHS = 3, 10, 30, 100
VOTES, NEAREST, NAME, USES = slice(len(DEPTHS)), len(DEPTHS), len(DEPTHS) + 1, len(DEPTHS) + 2
_MOST_NAMES_OF_A_TERM = 100


@dataclass(frozen=True)
class SimilarRows(Neighbors):
    """The neighbours by cosine. Among sparse rows, they are found through their rarer terms."""

    def fit(self, training: Training) -> State:
        if sparse.issparse(training.rows):
            return self.restore({}, training)
        return super().fit(training)

    def restore(self, stored: State, training: Training) -> State:
        if sparse.issparse(training.rows):
            return self._state(RareTermIndex(training.rows), training)
        return super().restore(stored, training)


class Evidence(NamedTuple):
    labels: np.ndarray
    """The labels, of shape (n_rows, length), in ascending order within each row."""
    signs: np.ndarray
    """The evidence, of shape (n_rows, length, n_kinds): votes at each depth, then three more kinds.
    """

    def candidates(self, n_labels: int) -> Candidates:
        n_rows, length = self.labels.shape
        return Candidates(np.arange(n_rows + 1) * length, self.labels.ravel(), n_labels)


@dataclass(frozen=True)
class Shortlist(Scorer[Evidence]):
    neighbors: Neighbors

    role = "shortlist"
    is_cached = True

    @property
    def inputs(self) -> tuple[Scorer, ...]:
        return (self.neighbors,)

    def fit(self, training: Training, graph: Graph) -> State:
        names = training.names
        if names is None:
            names = sparse.csr_matrix((training.n_labels, training.rows.shape[1]))
        # Each term gets a share of its name's weight. A term that is in many names counts less.
        shares = sparse.csr_matrix(names.power(2).T)
        shares.data *= np.repeat(
            np.diff(shares.indptr) <= _MOST_NAMES_OF_A_TERM, np.diff(shares.indptr)
        )
        shares.eliminate_zeros()
        return self.restore({"names": shares}, training)

    def restore(self, stored: State, training: Training) -> State:
        require_consistent(
            stored["names"].shape == (training.rows.shape[1], training.n_labels), "names"
        )
        uses = training.labels.sum(axis=0)
        length = _LENGTH_FOR_MANY if len(uses) > _MANY_LABELS else _LENGTH
        most_common = np.argsort(-uses, kind="stable")[:length]
        return stored | {"_labels": training.labels, "_uses": uses, "_most_common": most_common}

    def score(self, state: State, rows: Matrix, graph: Graph) -> Evidence:
        labels, names, most_common = state["_labels"], state["names"], state["_most_common"]
        n_rows, n_labels = len(graph.indices), labels.shape[1]
        terms = sparse.csr_matrix(rows if names.nnz else (n_rows, 1))
        similarities = (1 - graph.distances).clip(0, 1)
        listed = np.empty((n_rows, len(most_common)), np.int32)
        signs = np.empty((*listed.shape, USES + 1), np.float32)

        def fill(block: slice) -> None:
            _shortlist(
                (
                    graph.indices[block],
                    similarities[block],
                    terms.indptr[block.start : block.stop + 1],
                    terms.indices,
                ),
                (
                    labels.indptr,
                    labels.indices,
                    names.indptr,
                    names.indices,
                    names.data,
                    most_common,
                ),
                (
                    np.zeros((n_labels, USES + 1), np.float32),
                    np.empty(n_labels, np.int32),
                    np.empty(len(most_common)),
                ),
                listed[block],
                signs[block],
            )

        run_in_blocks(fill, n_rows, 2e-5, most_rows=4096)
        signs[..., USES] = state["_uses"][listed]
        return Evidence(listed, signs)

    def out_of_sample(self, state: State, training: Training, graph: Graph) -> Evidence:
        found = self.score(state, training.rows, graph)
        is_true = found.candidates(training.n_labels).among(training.labels)
        # A row must not count itself, because a new row is not counted either.
        found.signs[..., USES] -= is_true.reshape(found.labels.shape)
        return found


@step
def _meet(label: int, sums: np.ndarray, met: np.ndarray, count: int) -> int:
    """Note that the row has met this label. The last column of `sums` marks such labels."""
    if sums[label, USES]:
        return count
    sums[label, USES], met[count] = 1, label
    return count + 1


@kernel
def _shortlist(
    queries: tuple, known: tuple, room: tuple, listed: np.ndarray, signs: np.ndarray
) -> None:
    neighbors, similarities, term_starts, terms = queries
    label_starts, labels, name_starts, named, shares, most_common = known
    sums, met, merits = room
    for row in range(len(listed)):
        count = 0
        for label in most_common:  # The most common labels fill up the shortlist.
            count = _meet(label, sums, met, count)
        for rank in range(neighbors.shape[1]):
            neighbor, similarity = neighbors[row, rank], similarities[row, rank]
            for label in labels[label_starts[neighbor] : label_starts[neighbor + 1]]:
                count = _meet(label, sums, met, count)
                sums[label, NEAREST] = max(sums[label, NEAREST], similarity)
                for column, depth in enumerate(DEPTHS):
                    sums[label, column] += similarity**3 * (rank < depth)
        for term in terms[term_starts[row] : term_starts[row + 1]]:
            for place in range(name_starts[term], name_starts[term + 1]):
                count = _meet(named[place], sums, met, count)
                sums[named[place], NAME] += shares[place]
        _choose(sums, met[:count], similarities[row], merits, listed[row])
        total, rank = 1e-9, 0
        for column, depth in enumerate(DEPTHS):
            while rank < min(depth, neighbors.shape[1]):
                total, rank = total + similarities[row, rank] ** 3, rank + 1
            for place, label in enumerate(listed[row]):
                signs[row, place, column] = sums[label, column] / total
        for place, label in enumerate(listed[row]):
            signs[row, place, NEAREST], signs[row, place, NAME] = (
                sums[label, NEAREST],
                sums[label, NAME],
            )
        for label in met[:count]:
            sums[label, :] = 0


@step
def _choose(
    sums: np.ndarray,
    met: np.ndarray,
    similarities: np.ndarray,
    merits: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fill `best` with the labels of the highest merit, in ascending order."""
    total = 1e-9
    for similarity in similarities:
        total += similarity**3
    merits[:] = -1
    for label in met:
        merit = sums[label, len(DEPTHS) - 1] / total + 0.1 * sums[label, NAME] ** 2
        _insert(merit, label, merits, best, len(best) - 1)
    for place in range(len(best)):
        merits[place] = -np.inf
        _insert(-best[place], best[place], merits, best, place)


@step
def _insert(merit: float, label: int, merits: np.ndarray, best: np.ndarray, last: int) -> None:
    """Insert a label, keeping both arrays sorted by falling merit up to the position `last`."""
    if merit > merits[last]:
        while last and merits[last - 1] < merit:
            merits[last], best[last] = merits[last - 1], best[last - 1]
            last -= 1
        merits[last], best[last] = merit, label
