"""float32 copies of dense rows, from which lower bounds on their distances follow.

With a and b centred and scaled, |a − b|² = |a|² + |b|² − 2 Σ a·b and
|a − b|₁ = Σ a + Σ b − 2 Σ min(a, b); cosine distance is half of the first, on unit rows.
A row's own term is its *bias*. It is lowered by the most that rounding can add on the row's
account, so a bound is never too high, and one outlier loosens only its own bounds.
"""

import math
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
from mlknn_mlflow.neighbors.patch import PANEL

_SAMPLE_ROWS = 48
_CLIP = 2.0**40  # keeps float32 finite; clipping only ever brings rows closer
_CACHE_LINE = 64


class Frame(NamedTuple):
    """The shift and scale that spend float32's digits on the differences between rows."""

    kind: int
    centre: np.ndarray
    scale: float


class Sketch(NamedTuple):
    panels: np.ndarray  # (panels, features, PANEL)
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


def make_sketch(frame: Frame, rows: np.ndarray, sizes: np.ndarray) -> Sketch:
    n_panels, n_features = math.ceil(len(rows) / PANEL), rows.shape[1]
    panels = aligned_zeros((n_panels, n_features, PANEL), np.float32)
    sketch = Sketch(panels, np.full(n_panels * PANEL, np.inf, np.float32))
    # A sum of d terms errs by at most (1 + 2⁻²⁴)ᵈ − 1 of the two sizes, and counts twice. The 16
    # more cover the rounding of the inputs, the biases, their sum and the float64 distance.
    error = 2.0 * math.expm1((n_features + 16) * 2.0**-24)
    _fill(frame, rows, row_weights(frame.kind, sizes), error, sketch)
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
def _fill(frame: Frame, rows: np.ndarray, weights: np.ndarray, error: float, out: Sketch) -> None:
    for i in range(len(rows)):
        panel, lane = out.panels[i // PANEL], i % PANEL
        for feature in range(rows.shape[1]):
            panel[feature, lane] = _place(frame, rows[i, feature] * weights[i], feature)
        out.biases[i] = _bias(frame.kind, panel, lane, error)
        if weights[i] == 0.0:
            # A zero row is 1 from every unit row, where a cosine distance of 1 needs 2.
            out.biases[i] += (1.0 - error) * min(frame.scale * frame.scale, _CLIP)


@summing_step
def _bias(kind: int, panel: np.ndarray, lane: int, error: float) -> float:
    total = size = 0.0
    for feature in range(len(panel)):
        value = np.float64(panel[feature, lane])
        total += value
        size += size_term(kind, value)
    return (total if kind == MANHATTAN else size) - error * size
