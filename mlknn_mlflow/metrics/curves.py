"""Precision-recall and calibration curves, with few enough points to draw them."""

import numpy as np

_POINTS = 100
_BINS = 10


def precision_by_recall(
    is_true: np.ndarray, scores: np.ndarray, n_relevant: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return recall and precision for falling thresholds. At least one candidate must be true."""
    everything, relevant = np.sort(scores, axis=None), np.sort(scores[is_true])
    thresholds = np.unique(relevant[np.linspace(0, len(relevant) - 1, _POINTS).astype(int)])[::-1]
    hits, chosen = (
        len(part) - np.searchsorted(part, thresholds) for part in (relevant, everything)
    )
    return hits / n_relevant, hits / chosen


def calibration(truth: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the mean probability, the true share and the count for each of ten non-empty bins."""
    bins = np.minimum(probabilities.ravel() * _BINS, _BINS - 1).astype(np.intp)
    counts = np.bincount(bins)
    used = counts > 0
    means = (
        np.bincount(bins, part.ravel())[used] / counts[used] for part in (probabilities, truth)
    )
    return (*means, counts[used])
