"""The output of a model: each row's candidate labels, and a value for each candidate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Candidates:
    """The labels that are considered for each row. All other labels rank last.

    The candidates of row i are `labels[starts[i]:starts[i + 1]]`. If there are few labels, all of
    them are candidates, and their values form a matrix.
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
        """Mark the candidates that are true labels.

        Each row's candidates must be in ascending order.
        """
        rows = np.repeat(np.arange(self.n_rows), np.diff(truth.indptr))
        places = rows * self.n_labels + truth.indices
        if not self.is_full:
            cell_codes = self.rows.astype(np.int64) * self.n_labels + self.labels
            found = np.searchsorted(cell_codes, places)
            places = found[np.append(cell_codes, -1)[found] == places]
        is_true = np.zeros(len(self.labels), dtype=bool)
        is_true[places] = True
        return is_true

    def best(self, values: np.ndarray) -> np.ndarray:
        """Return the position of each row's highest value, or the first such position in a tie."""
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
    """A score for each candidate, roughly from 0 to 1. Above 0.5, a label would be predicted."""

    candidates: Candidates
    values: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        return cls(Candidates.every(*matrix.shape), matrix.ravel())

    @property
    def matrix(self) -> np.ndarray:
        return self.candidates.as_matrix(self.values)


class Predictions(NamedTuple):
    """The decisions and probabilities of a model. Each array has one entry for each candidate."""

    candidates: Candidates
    chosen: np.ndarray
    decisions: np.ndarray | None = None
    """The decision values, which rank the labels. A model of another library may have none."""
    probabilities: np.ndarray | None = None

    @classmethod
    def of(cls, chosen: np.ndarray, *others: np.ndarray | None) -> Self:
        """Build predictions from matrices of shape (n_rows, n_labels)."""
        flat = (
            None if matrix is None else np.ravel(matrix).astype(float, copy=False)
            for matrix in others
        )
        return cls(
            Candidates.every(*chosen.shape), np.ravel(chosen).astype(bool, copy=False), *flat
        )

    def select(self, places: np.ndarray, counts: np.ndarray) -> Predictions:
        """Keep the candidates at these positions.

        `counts` says how many of them belong to each row.
        """
        labels, n_labels = self.candidates.labels[places], self.candidates.n_labels
        values: list[Any] = [None if part is None else part[places] for part in self[1:]]
        return Predictions(Candidates(np.append(0, counts.cumsum()), labels, n_labels), *values)

    def of_rows(self, is_kept: np.ndarray) -> Predictions:
        counts = np.diff(self.candidates.starts)
        return self.select(np.repeat(is_kept, counts), counts[is_kept])

    def relabelled(self, new_labels: np.ndarray, n_labels: int) -> Predictions:
        """Renumber the labels. `new_labels` holds each one's new number, or −1 to drop it."""
        old = self.candidates
        renamed = self._replace(candidates=Candidates(old.starts, new_labels[old.labels], n_labels))
        if np.array_equal(new_labels, np.arange(old.n_labels)):
            return renamed
        labels = renamed.candidates.labels
        places = np.lexsort((labels, old.rows))
        places = places[labels[places] >= 0]
        return renamed.select(places, np.bincount(old.rows[places], minlength=old.n_rows))
