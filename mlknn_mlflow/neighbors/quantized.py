"""Rounded copies of dense rows, from which lower bounds on their distances follow.

With a and b centred and scaled, |a − b|² = |a|² + |b|² − 2 Σ a·b and
|a − b|₁ = Σ a + Σ b − 2 Σ min(a, b); cosine distance is half of the first, on unit rows.
A row's own term is its *bias*. It is lowered by the most that rounding can add on the row's
account, so a bound is never too high, and one outlier loosens only its own bounds.

The copies are float32; or, on x86, 16-bit integers times a *step*, which are summed twice as fast
and without error. For products each row has a step of its own; minima need one for all rows.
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
_CLIP = 2.0**40  # keeps float32 finite; clipping only ever brings rows closer
_CACHE_LINE = 64
_HAS_FAST_INTEGERS = platform.machine().lower() in ("x86_64", "amd64")
_MOST_STEPS = 2**15 - 1
_MOST_STEPS_IN_LENGTH = 45_000  # once rounded, still below √2³¹, so no sum overflows
_INTEGER_MINIMA_FEATURES = range(16, 2**16)  # fewer gain nothing, and more could overflow
_FEWEST_INTEGER_MINIMA_ROWS = 2_000  # for fewer, checking the step takes as long as it saves
_LEAST_STEP = 2.0**-60
_SLACK = 2.0**-11  # the share of a squared distance that is given up for rounding to integers


class Frame(NamedTuple):
    """The shift and scale that spend float32's digits on the differences between rows."""

    kind: int
    centre: np.ndarray
    scale: float


class Coding(NamedTuple):
    """How rows are rounded. Queries must be coded as the rows are."""

    terms: int
    shared_step: float = 0.0


class Sketch(NamedTuple):
    coding: Coding
    panels: np.ndarray  # (panels, words, PANEL)
    steps: np.ndarray  # (panels × PANEL,); used for integers only
    biases: np.ndarray  # (panels × PANEL,); infinite for the padding, which so never qualifies


def choose_frame(kind: int, rows: np.ndarray, sizes: np.ndarray) -> Frame:
    """Take medians of a sample, which outliers do not move. Any frame gives exact results."""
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


def make_sketch(frame: Frame, coding: Coding, rows: np.ndarray, sizes: np.ndarray) -> Sketch:
    n_panels, n_features = math.ceil(len(rows) / PANEL), rows.shape[1]
    are_integers = coding.terms in INTEGER_TERMS
    n_words = math.ceil(n_features / 2) if are_integers else n_features
    panels = aligned_zeros((n_panels, n_words, PANEL), np.float32)
    steps = np.zeros(n_panels * PANEL, np.float32)
    sketch = Sketch(coding, panels, steps, np.full_like(steps, np.inf))
    # A sum of d terms errs by at most (1 + 2⁻²⁴)ᵈ − 1 of the two sizes, and counts twice; one of
    # integers is rounded five times, and may be twice as large. The 16 more cover the rounding of
    # the inputs, the biases, their sum and the float64 distance.
    error = 2.0 * math.expm1(((10 if are_integers else n_features) + 16) * 2.0**-24)
    point, words = np.empty(n_features, np.float32), np.zeros(n_words, np.float32)
    weights = row_weights(frame.kind, sizes)
    _fill(frame, rows, weights, error, sketch, point, words, words.view(np.int16))
    return sketch


def in_frame(frame: Frame, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the rows as float32, one after another."""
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
    vanishing = 1e-155 if frame.kind == EUCLIDEAN else 0.0  # its square underflows in float64
    return size_term(frame.kind, (distance + vanishing) * frame.scale) + underflow


def row_weights(kind: int, sizes: np.ndarray) -> np.ndarray:
    """Return the factor by which each row is multiplied before it enters the frame."""
    return inverse_lengths(sizes) if kind == COSINE else np.ones(len(sizes))


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Vector loads are quicker where they do not straddle two cache lines."""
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
    out: Sketch,
    point: np.ndarray,
    words: np.ndarray,
    integers: np.ndarray,
) -> None:
    """The last three are room for one row; `integers` is a view of `words`."""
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
            # A zero row is 1 from every unit row, where a cosine distance of 1 needs 2.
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
    """Write the point as whole steps, and return its step and its bias.

    If rounding moves two points by e and f, to a distance of D, then their own squared distance
    is at least D² / (1 + t) − 2 (e² + f²) / t, for any slack t > 0.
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
    """The same; but a pair's sum is multiplied by both rows' steps, so each gets the root.

    Only a query can lie out of range, and it is then so much farther from every row.
    """
    bias, edge = 0.0, _MOST_STEPS * unit
    for feature in range(len(point)):
        within = min(max(point[feature], -edge), edge)
        count = np.rint(within * (1.0 / unit))
        integers[feature] = np.int32(count)
        bias += count * unit - abs(count * unit - within) + abs(point[feature] - within)
    return math.sqrt(unit), bias
