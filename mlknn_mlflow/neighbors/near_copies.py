"""Find near-duplicates, which show in the neighbour graph as a jump in the distances."""

import numpy as np

DEPTH = 32
_FEWEST_NEIGHBORS = 8
_CHANCE = 0.002
_WIDEST_RATIO = 0.5


def count_near_copies(distances: np.ndarray) -> np.ndarray:
    """Count for each row the nearest rows that lie before a jump in the distances.

    If rows fill d dimensions, the probability that a neighbour is less than r times as far away as
    the next one is about r^d. The farther neighbours give an estimate of d, and d tells which ratio
    r is too small to be chance.
    """
    depth = distances.shape[1]
    farther = distances[:, depth // 2 - 1 :]
    if depth < _FEWEST_NEIGHBORS or not (farther[:, 0] > 0).any():
        return np.zeros(len(distances), dtype=np.intp)
    # The median is used because one step may be the jump itself. It is ln 2 times the mean step.
    steps = np.diff(np.log2(farther[farther[:, 0] > 0]))
    per_dimension = np.median(steps) * steps.shape[1] / np.log(2)
    ratio = min(_WIDEST_RATIO, _CHANCE**per_dimension)
    is_jump = distances[:, :-1] < ratio * distances[:, 1:]
    return (is_jump * np.arange(1, depth)).max(axis=1)
