"""The space in which rows are compared: encoded features, scaled and weighted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.features.encoding import SPARSE_BELOW, Encoded
from mlknn_mlflow.features.magnitudes import saturate, with_values
from mlknn_mlflow.features.text import inverse_frequency, tf_idf
from mlknn_mlflow.schema.rows import Matrix

_QUANTILES = 65


class _Scaler(NamedTuple):
    fit: Callable[[Any], np.ndarray]
    apply: Callable[[Any, np.ndarray], Any]


def _mean_and_spread(measures: np.ndarray) -> np.ndarray:
    mean, spread = measures.mean(axis=0), measures.std(axis=0)
    return np.array([mean, np.where(spread > 1e-13 * np.abs(mean), spread, 1)])


def _quantiles(measures: np.ndarray) -> np.ndarray:
    ranks = np.linspace(0, len(measures) - 1, _QUANTILES).round().astype(int)
    return np.ascontiguousarray(np.sort(measures.T, axis=1)[:, ranks])


def _to_ranks(measures: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Map each column to a uniform distribution with mean 0 and variance 1. Ties share a rank."""
    ranks = np.empty(measures.shape)
    _find_ranks(np.ascontiguousarray(measures), quantiles, ranks)
    return ranks


@kernel
def _find_ranks(measures: np.ndarray, quantiles: np.ndarray, ranks: np.ndarray) -> None:
    steps = quantiles.shape[1] - 1
    for row in range(measures.shape[0]):
        for column in range(measures.shape[1]):
            marks = quantiles[column]
            value = min(max(measures[row, column], marks[0]), marks[steps])
            below = up_to = 0
            for mark in range(steps + 1):
                below += marks[mark] < value
                up_to += marks[mark] <= value
            if up_to > below:
                rank = (below + up_to - 1) / 2
            else:
                rank = below - (marks[below] - value) / (marks[below] - marks[below - 1])
            ranks[row, column] = (rank / steps - 0.5) * 12**0.5


def _largest(counts: sparse.csr_matrix) -> np.ndarray:
    largest = abs(counts).max(axis=0).toarray().ravel()
    return np.where(largest > 0, largest, 1)


def _to_unit_range(counts: sparse.csr_matrix, largest: np.ndarray) -> sparse.csr_matrix:
    # A huge count in a column of tiny ones may overflow here, and is clipped afterwards.
    with np.errstate(over="ignore"):
        return with_values(counts, counts.data / largest[counts.indices])


_AS_IS = _Scaler(lambda block: np.empty(0), lambda block, _: block)
_STANDARD = _Scaler(_mean_and_spread, lambda measures, fit: (measures - fit[0]) / fit[1])
_UNIT_RANGE = _Scaler(_largest, _to_unit_range)

SCALINGS: dict[str, tuple[_Scaler, _Scaler]] = {
    "none": (_AS_IS, _AS_IS),
    "standard": (_STANDARD, _UNIT_RANGE),
    "quantile": (_Scaler(_quantiles, _to_ranks), _UNIT_RANGE),
    "tfidf": (_STANDARD, _Scaler(inverse_frequency, tf_idf)),
}
"""For each scaling, the function for dense measures and the one for sparse counts."""


def _label_covariance(rows: Matrix, Y: np.ndarray) -> np.ndarray:
    """Return the covariance of each standardised feature with each label."""
    if sparse.issparse(rows):
        mean = np.asarray(rows.mean(axis=0)).ravel()
        squares = np.bincount(rows.indices, rows.data**2, rows.shape[1]) / len(Y)
        variance = np.where(squares - mean**2 > 1e-12 * squares, squares - mean**2, np.inf)
    else:
        variance = np.where(np.ptp(rows, axis=0) > 0, rows.var(axis=0), np.inf)
        rows = rows - rows.mean(axis=0)
    return rows.T @ (Y - Y.mean(axis=0)) / len(Y) / np.sqrt(variance)[:, None]


def _largest_correlation(rows: Matrix, Y: np.ndarray) -> np.ndarray:
    return np.abs(_label_covariance(rows, Y) / np.maximum(Y.std(axis=0), 1e-9)).max(axis=1)


FEATURE_WEIGHTS: dict[str, Callable[[Matrix, sparse.csr_array], np.ndarray | None]] = {
    "none": lambda rows, labels: None,
    "correlation": lambda rows, labels: _largest_correlation(rows, labels.toarray()),
    "covariance": lambda rows, labels: np.linalg.norm(
        _label_covariance(rows, labels.toarray()), axis=1
    ),
}


class Space(NamedTuple):
    scaling: str
    measures: np.ndarray
    counts: np.ndarray | None
    """`counts` and `measures` hold what the scaling learned about these two blocks."""
    is_sparse: bool
    weights: np.ndarray | None

    @classmethod
    def fit(
        cls, encoded: Encoded, labels: Any, scaling: str, feature_weights: str
    ) -> tuple[Space, Matrix]:
        for_measures, for_counts = SCALINGS[scaling]
        blocks = [block for block in encoded.blocks if block is not None]
        # The size of a sparse block is the number of its stored entries.
        filled = sum(block.size for block in blocks)
        cells = sum(np.prod(block.shape) for block in blocks)
        space = cls(
            scaling,
            for_measures.fit(encoded.measures),
            None if encoded.counts is None else for_counts.fit(encoded.counts),
            is_sparse=filled < SPARSE_BELOW * cells,
            weights=None,
        )
        rows = space.transform(encoded)
        space = space._replace(weights=FEATURE_WEIGHTS[feature_weights](rows, labels))
        return space, space._weigh(rows)

    def transform(self, encoded: Encoded) -> Matrix:
        for_measures, for_counts = SCALINGS[self.scaling]
        blocks = []
        if encoded.measures.shape[1]:
            blocks.append(for_measures.apply(encoded.measures, self.measures))
        if self.counts is not None:
            blocks.append(for_counts.apply(encoded.counts, self.counts))
        blocks += [block for block in (encoded.embeddings, encoded.tokens) if block is not None]
        return self._weigh(saturate(_side_by_side(blocks, self.is_sparse)))

    def _weigh(self, rows: Any) -> Matrix:
        if self.weights is None:
            return rows
        if self.is_sparse:
            return saturate(with_values(rows, rows.data * self.weights[rows.indices]))
        return saturate(rows * self.weights)


def _side_by_side(blocks: list[Any], is_sparse: bool) -> Matrix:
    if is_sparse:
        blocks = [sparse.csr_matrix(block) for block in blocks]
        return sparse.hstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]
    blocks = [block.toarray() if sparse.issparse(block) else block for block in blocks]
    return np.hstack(blocks) if len(blocks) > 1 else blocks[0]
