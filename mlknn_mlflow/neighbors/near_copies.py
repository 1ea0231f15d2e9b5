"""Near-copies, which show in the neighbour graph as a few rows followed by a wide gap."""

import numpy as np

DEPTH = 32
_FEWEST_NEIGHBORS = 8
_CHANCE = 0.002
_WIDEST_RATIO = 0.5


def count_near_copies(distances: np.ndarray) -> np.ndarray:
    """How many of each row's nearest rows lie before such a gap.

    Among rows that fill d dimensions, a neighbour is less than r times as far as the next one with
    a chance of about r^d. The farther neighbours tell d, and d tells which r is no chance.
    """
    depth = distances.shape[1]
    farther = distances[:, depth // 2 - 1 :]
    if depth < _FEWEST_NEIGHBORS or not (farther[:, 0] > 0).any():
        return np.zeros(len(distances), dtype=np.intp)
    # The median step, since one of them may be the gap itself. It is ln 2 times the mean one.
    steps = np.diff(np.log2(farther[farther[:, 0] > 0]))
    per_dimension = np.median(steps) * steps.shape[1] / np.log(2)
    ratio = min(_WIDEST_RATIO, _CHANCE**per_dimension)
    is_gap = distances[:, :-1] < ratio * distances[:, 1:]
    return (is_gap * np.arange(1, depth)).max(axis=1)
