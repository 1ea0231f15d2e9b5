"""The definition of each distance in float64. All searches take their formulas from here."""

import math

import numpy as np

from mlknn_mlflow.compiling import kernel, step, summing_step

EUCLIDEAN, MANHATTAN, COSINE = range(3)
DISTANCES = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "cosine": COSINE}

_SMALL_COSINE_DISTANCE = 1e-3  # Below this distance, 1 − cos has lost too many digits.
_PARALLEL = 1e-28  # A squared sine below this value is only rounding noise.


@step
def term(kind: int, a: float, b: float) -> float:
    """Return one feature's contribution to a pair's total, which for cosine is the dot product."""
    if kind == EUCLIDEAN:
        return (a - b) * (a - b)
    return abs(a - b) if kind == MANHATTAN else a * b


@step
def size_term(kind: int, value: float) -> float:
    """Return one feature's contribution to a row's size, which is its L1 or squared L2 norm."""
    return abs(value) if kind == MANHATTAN else value * value


@step
def overlap(kind: int, a: float, b: float) -> float:
    """Return the correction to a total that assumed no overlap, for a feature both rows have."""
    if kind == MANHATTAN:
        return -2.0 * max(0.0, min(abs(a), math.copysign(1.0, a) * b))
    return (-2.0 * a if kind == EUCLIDEAN else a) * b


@step
def distance_from_total(kind: int, total: float, size_a: float, size_b: float) -> float:
    """Turn the sum of a pair's terms into its distance."""
    if kind != COSINE:
        return math.sqrt(total) if kind == EUCLIDEAN else total
    if total == 0.0:
        return 1.0
    # For counts, both operands of this division are exact, so equal angles give equal distances.
    squared_cosine = min(total * total / (size_a * size_b), 1.0)
    return 1.0 - math.copysign(math.sqrt(squared_cosine), total)


@summing_step
def dense_distance(kind: int, a: np.ndarray, b: np.ndarray, size_a: float, size_b: float) -> float:
    """Return the distance between two dense rows."""
    total = 0.0
    for feature in range(len(a)):
        total += term(kind, a[feature], b[feature])
    distance = distance_from_total(kind, total, size_a, size_b)
    if kind != COSINE or distance >= _SMALL_COSINE_DISTANCE:
        return distance
    # The part of b that is orthogonal to a stays accurate, even beside a huge value.
    residual = 0.0
    for feature in range(len(a)):
        residual += (size_a * b[feature] - total * a[feature]) ** 2
    return _cosine_distance_from_residual(residual, size_a, size_b)


@step
def _cosine_distance_from_residual(residual: float, size_a: float, size_b: float) -> float:
    squared_sine = residual / (size_a * size_a * size_b)
    return 0.0 if squared_sine < _PARALLEL else squared_sine / (1.0 + math.sqrt(1.0 - squared_sine))


def measure_rows(kind: int, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the size of each row ``values[starts[i]:starts[i + 1]]``.

    For cosine, rows whose products could overflow or vanish are first rescaled in place.
    """
    sizes = np.empty(len(starts) - 1)
    _measure_rows(kind, values, starts, sizes)
    return sizes


@kernel
def _measure_rows(kind: int, values: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> None:
    for i in range(len(sizes)):
        row = values[starts[i] : starts[i + 1]]
        sizes[i] = _size(kind, row)
        if kind == COSINE and not 1e-40 < sizes[i] < 1e40:
            _rescale_exactly(row)
            sizes[i] = _size(kind, row)


@summing_step
def _size(kind: int, row: np.ndarray) -> float:
    size = 0.0
    for feature in range(len(row)):
        size += size_term(kind, row[feature])
    return size


@step
def _rescale_exactly(row: np.ndarray) -> None:
    largest = 0.0
    for feature in range(len(row)):
        largest = max(largest, abs(row[feature]))
    exponent = math.frexp(largest)[1]
    for feature in range(len(row)):
        row[feature] = math.ldexp(row[feature], -exponent)


def inverse_lengths(sizes: np.ndarray) -> np.ndarray:
    """Return the factors that bring rows of these squared norms to length 1; 0 for zero rows."""
    return (sizes > 0) / np.sqrt(np.maximum(sizes, 1e-300))
