"""Quantized copies of dense rows, which give lower bounds on their distances.

For centred and scaled rows a and b, |a − b|² = |a|² + |b|² − 2 Σ a·b, and |a − b|₁ = Σ a + Σ b − 2
Σ min(a, b). The cosine distance is half of the first for rows of length 1. The term that depends on
only one row is called its *bias*. It is lowered by the largest error that rounding this row can
cause. So a bound is never too high, and an outlier loosens only its own bounds.

The copies are float32. On x86 they can be 16-bit integers times a *step*, which are summed twice as
fast and without error. For products each row has its own step, while minima need one step for all
rows.
"""

import math
import platform
from typing import NamedTuple

import numpy as np

from mlknn_mlflow.compiling import kernel, step, summing_step
from mlknn_mlflow.neighbors.distances import (
    COSINE,
    EUCLIDEAN,
    MANHATTAN,
    inverse_lengths,
    size_term,
)
from mlknn_mlflow.neighbors.microkernel import (
    INTEGER_MINIMA,
    INTEGER_PRODUCTS,
    INTEGER_TERMS,
    MINIMA,
    PANEL,
    PRODUCTS,
)

_SAMPLE_ROWS = 48
# Clipping keeps float32 finite. It can only bring rows closer, so the bounds still hold.
_CLIP = 2.0**40
_CACHE_LINE = 64
_HAS_FAST_INTEGERS = platform.machine().lower() in ("x86_64", "amd64")
_MOST_STEPS = 2**15 - 1
# After rounding, the length is still below √2³¹, so no sum overflows.
_MOST_STEPS_IN_LENGTH = 45_000
# With fewer features integers gain nothing, and with more they could overflow.
_INTEGER_MINIMA_FEATURES = range(16, 2**16)
# For fewer rows, checking the step takes as much time as integers save.
_FEWEST_INTEGER_MINIMA_ROWS = 2_000
_LEAST_STEP = 2.0**-60
# This share of a squared distance is given up to allow for the rounding to integers.
_SLACK = 2.0**-11


class Frame(NamedTuple):
    """A shift and a scale that use the digits of float32 for the differences between rows."""

    kind: int
    centre: np.ndarray
    scale: float


class Coding(NamedTuple):
    """How rows are quantized. Queries must be quantized in the same way as the rows."""

    terms: int
    shared_step: float = 0.0


class QuantizedRows(NamedTuple):
    coding: Coding
    panels: np.ndarray  # The shape is (n_panels, n_words, PANEL).
    steps: np.ndarray  # There is one step for each row, which is used only for integers.
    # There is one bias for each row. It is infinite for padding, which is thus never chosen.
    biases: np.ndarray


def choose_frame(kind: int, rows: np.ndarray, sizes: np.ndarray) -> Frame:
    """Choose the frame from the medians of a sample. The results are exact with any frame."""
    stride = math.ceil(len(rows) / _SAMPLE_ROWS)
    sample = rows[::stride] * row_weights(kind, sizes[::stride])[:, None]
    centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
    with np.errstate(over="ignore"):
        spreads = np.abs(sample - centre).max(axis=1)
    spreads = np.sort(spreads[spreads > 0])
    spread = spreads[len(spreads) // 2] if len(spreads) else 1.0
    return Frame(kind, centre, 1.0 / float(np.clip(spread, 1e-150, 1e150)))


def fastest_coding(frame: Frame, rows: np.ndarray) -> Coding:
    if frame.kind != MANHATTAN:
        return Coding(INTEGER_PRODUCTS if _HAS_FAST_INTEGERS else PRODUCTS)
    pays = len(rows) >= _FEWEST_INTEGER_MINIMA_ROWS and rows.shape[1] in _INTEGER_MINIMA_FEATURES
    if not (pays and _HAS_FAST_INTEGERS):
        return Coding(MINIMA)
    extremes = np.stack([rows.min(axis=0), rows.max(axis=0)])
    largest = float(np.abs(in_frame(frame, extremes, np.ones(2))).max())
    return Coding(INTEGER_MINIMA, max(largest / _MOST_STEPS, _LEAST_STEP))


def quantize(frame: Frame, coding: Coding, rows: np.ndarray, sizes: np.ndarray) -> QuantizedRows:
    n_panels, n_features = math.ceil(len(rows) / PANEL), rows.shape[1]
    are_integers = coding.terms in INTEGER_TERMS
    n_words = math.ceil(n_features / 2) if are_integers else n_features
    panels = aligned_zeros((n_panels, n_words, PANEL), np.float32)
    steps = np.zeros(n_panels * PANEL, np.float32)
    quantized = QuantizedRows(coding, panels, steps, np.full_like(steps, np.inf))
    # A sum of d terms has an error of at most (1 + 2⁻²⁴)ᵈ − 1 times the two sizes, and it counts
    # twice. A sum of integers is rounded five times, and may be twice as large. The further 16
    # units cover the rounding of the inputs, the biases, their sum and the float64 distance.
    error = 2.0 * math.expm1(((10 if are_integers else n_features) + 16) * 2.0**-24)
    point, words = np.empty(n_features, np.float32), np.zeros(n_words, np.float32)
    weights = row_weights(frame.kind, sizes)
    _fill(frame, rows, weights, error, quantized, point, words, words.view(np.int16))
    return quantized


def in_frame(frame: Frame, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Shift and scale the rows, and return them as float32 in row order."""
    points = np.empty(rows.shape, np.float32)
    _place_all(frame, rows, row_weights(frame.kind, sizes), points)
    return points


@step
def highest_bound(frame: Frame, distance: float) -> float:
    """Return the highest bound that a pair at most ``distance`` apart can have."""
    n_features = len(frame.centre)
    underflow = n_features * 2.0**-100
    if frame.kind == COSINE:
        angle_noise = 1e-12 + n_features * 2.0**-52
        return (2.0 * distance + angle_noise * angle_noise) * frame.scale * frame.scale + underflow
    # The square of a smaller distance underflows in float64.
    vanishing = 1e-155 if frame.kind == EUCLIDEAN else 0.0
    return size_term(frame.kind, (distance + vanishing) * frame.scale) + underflow


def row_weights(kind: int, sizes: np.ndarray) -> np.ndarray:
    """Return the factor by which each row is multiplied before it enters the frame."""
    return inverse_lengths(sizes) if kind == COSINE else np.ones(len(sizes))


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros that start at a cache line, because aligned vector loads are faster."""
    size = math.prod(shape)
    buffer: np.ndarray = np.zeros(size + _CACHE_LINE, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


@step
def _place(frame: Frame, value: float, feature: int) -> float:
    return min(max((value - frame.centre[feature]) * frame.scale, -_CLIP), _CLIP)


@kernel
def _place_all(frame: Frame, rows: np.ndarray, weights: np.ndarray, points: np.ndarray) -> None:
    for i in range(len(rows)):
        for feature in range(rows.shape[1]):
            points[i, feature] = _place(frame, rows[i, feature] * weights[i], feature)


@kernel
def _fill(
    frame: Frame,
    rows: np.ndarray,
    weights: np.ndarray,
    error: float,
    out: QuantizedRows,
    point: np.ndarray,
    words: np.ndarray,
    integers: np.ndarray,
) -> None:
    """Quantize the rows into `out`.

    The last three arguments are buffers for one row, and `integers` is a view of `words`.
    """
    terms, shared_step = out.coding
    for i in range(len(rows)):
        for feature in range(len(point)):
            point[feature] = _place(frame, rows[i, feature] * weights[i], feature)
        total, size = _total_and_size(frame.kind, point)
        if terms == INTEGER_PRODUCTS:
            out.steps[i], bias = _round_for_products(point, size, integers)
        elif terms == INTEGER_MINIMA:
            out.steps[i], bias = _round_for_minima(point, shared_step, integers)
        else:
            words, bias = point, total if terms == MINIMA else size
        for word in range(len(words)):
            out.panels[i // PANEL, word, i % PANEL] = words[word]
        out.biases[i] = bias - error * size
        if weights[i] == 0.0:
            # A zero row has the squared distance 1 from every unit row, but a cosine distance of 1
            # needs 2.
            out.biases[i] += (1.0 - error) * min(frame.scale * frame.scale, _CLIP)


@summing_step
def _total_and_size(kind: int, point: np.ndarray) -> tuple[float, float]:
    total = size = 0.0
    for feature in range(len(point)):
        total += np.float64(point[feature])
        size += size_term(kind, np.float64(point[feature]))
    return total, size


@summing_step
def _round_for_products(
    point: np.ndarray, size: float, integers: np.ndarray
) -> tuple[float, float]:
    """Round the point to whole steps, and return its step and its bias.

    If rounding moves two points by e and f, to a distance of D, then their true squared distance is
    at least D² / (1 + t) − 2 (e² + f²) / t, for any slack t > 0.
    """
    largest = 0.0
    for feature in range(len(point)):
        largest = max(largest, abs(point[feature]))
    unit = max(largest / _MOST_STEPS, math.sqrt(size) / _MOST_STEPS_IN_LENGTH, _LEAST_STEP)
    rounded_size = moved = 0.0
    for feature in range(len(point)):
        count = np.rint(point[feature] * (1.0 / unit))
        integers[feature] = np.int32(count)
        rounded_size += (count * unit) ** 2
        moved += (count * unit - point[feature]) ** 2
    return unit / math.sqrt(1.0 + _SLACK), rounded_size / (1.0 + _SLACK) - 2.0 * moved / _SLACK


@summing_step
def _round_for_minima(point: np.ndarray, unit: float, integers: np.ndarray) -> tuple[float, float]:
    """Round the point to whole steps for the Manhattan distance, and return its step and its bias.

    A pair's sum is multiplied by the steps of both rows, so each step is the square root of the
    unit. Only a query can be out of range, and the excess adds to its distance from every row.
    """
    bias, edge = 0.0, _MOST_STEPS * unit
    for feature in range(len(point)):
        within = min(max(point[feature], -edge), edge)
        count = np.rint(within * (1.0 / unit))
        integers[feature] = np.int32(count)
        bias += count * unit - abs(count * unit - within) + abs(point[feature] - within)
    return math.sqrt(unit), bias
