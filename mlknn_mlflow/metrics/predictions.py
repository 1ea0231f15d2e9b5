"""What a model says about rows: each row's candidate labels, and a value for each candidate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Candidates:
    """Row i's are `labels[starts[i]:starts[i + 1]]`. Labels that are not listed rank last.

    With few labels, all are candidates, and the values that go with them form a matrix.
    """

    starts: np.ndarray
    labels: np.ndarray
    n_labels: int

    @classmethod
    def every(cls, n_rows: int, n_labels: int) -> Self:
        labels = np.tile(np.arange(n_labels, dtype=np.int32), n_rows)
        return cls(np.arange(n_rows + 1) * n_labels, labels, n_labels)

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    @property
    def is_full(self) -> bool:
        return len(self.labels) == self.n_rows * self.n_labels

    @cached_property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.starts))

    def among(self, truth: sparse.csr_array) -> np.ndarray:
        """Which candidates are true labels. Each row's must be in ascending order."""
        rows = np.repeat(np.arange(self.n_rows), np.diff(truth.indptr))
        places = rows * self.n_labels + truth.indices
        if not self.is_full:
            own = self.rows.astype(np.int64) * self.n_labels + self.labels
            found = np.searchsorted(own, places)
            places = found[np.append(own, -1)[found] == places]
        is_true = np.zeros(len(self.labels), dtype=bool)
        is_true[places] = True
        return is_true

    def best(self, values: np.ndarray) -> np.ndarray:
        """The place of the highest value of each row that has any; the first among equals."""
        if self.is_full:
            return self.starts[:-1] + self.as_matrix(values).argmax(axis=1)
        counts = np.diff(self.starts)
        firsts = self.starts[:-1][counts > 0]
        highest = np.maximum.reduceat(values, firsts) if len(firsts) else values
        tops = np.flatnonzero(values == highest.repeat(counts[counts > 0]))
        return tops[np.searchsorted(tops, firsts)]

    def as_matrix(self, values: np.ndarray, unlisted: Any = 0) -> np.ndarray:
        if self.is_full:
            return values.reshape(self.n_rows, self.n_labels)
        matrix = np.full((self.n_rows, self.n_labels), unlisted, dtype=values.dtype)
        matrix[self.rows, self.labels] = values
        return matrix


class Scores(NamedTuple):
    """Roughly from 0 to 1, and above ½ for a label that would be given."""

    candidates: Candidates
    values: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        return cls(Candidates.every(*matrix.shape), matrix.ravel())

    @property
    def matrix(self) -> np.ndarray:
        return self.candidates.as_matrix(self.values)


class Predictions(NamedTuple):
    """Each array has one entry for each candidate."""

    candidates: Candidates
    chosen: np.ndarray
    decisions: np.ndarray | None = None
    """These rank the labels. A model of another library may give none."""
    probabilities: np.ndarray | None = None

    @classmethod
    def of(cls, chosen: np.ndarray, *others: np.ndarray | None) -> Self:
        """From matrices of shape (rows, labels)."""
        flat = (
            None if matrix is None else np.ravel(matrix).astype(float, copy=False)
            for matrix in others
        )
        return cls(
            Candidates.every(*chosen.shape), np.ravel(chosen).astype(bool, copy=False), *flat
        )

    def select(self, places: np.ndarray, counts: np.ndarray) -> Predictions:
        """The candidates at these places, of which each row in turn gets so many."""
        labels, n_labels = self.candidates.labels[places], self.candidates.n_labels
        values: list[Any] = [None if part is None else part[places] for part in self[1:]]
        return Predictions(Candidates(np.append(0, counts.cumsum()), labels, n_labels), *values)

    def of_rows(self, is_kept: np.ndarray) -> Predictions:
        counts = np.diff(self.candidates.starts)
        return self.select(np.repeat(is_kept, counts), counts[is_kept])

    def relabelled(self, new_labels: np.ndarray, n_labels: int) -> Predictions:
        """`new_labels` has each label's new number, or −1 to drop it."""
        old = self.candidates
        renamed = self._replace(candidates=Candidates(old.starts, new_labels[old.labels], n_labels))
        if np.array_equal(new_labels, np.arange(old.n_labels)):
            return renamed
        labels = renamed.candidates.labels
        places = np.lexsort((labels, old.rows))
        places = places[labels[places] >= 0]
        return renamed.select(places, np.bincount(old.rows[places], minlength=old.n_rows))
