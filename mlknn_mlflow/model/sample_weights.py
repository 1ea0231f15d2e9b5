"""Weights as repeated rows, which every scorer understands."""

from typing import Any

import numpy as np

from mlknn_mlflow.errors import InputError

_MOST_GROWTH = 4


def repeated_rows(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Each row's position, as often as its weight says.

    Small whole weights are taken as they are. Others are scaled so that the lightest row counts
    once, or as near to that as a mean of four allows, and the fractions are carried forward. Only
    a weight of zero drops a row.
    """
    weights = np.asarray(sample_weight)
    if weights.shape != (n_rows,) or weights.dtype.kind not in "biuf":
        raise InputError(f"sample_weight must hold one number for each of the {n_rows:,} rows.")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("sample_weight must be finite and not negative, and not all zero.")
    if (weights % 1).any() or weights.sum() > _MOST_GROWTH * n_rows:
        weights = weights / max(weights[weights > 0].min(), weights.mean() / _MOST_GROWTH)
    further = np.diff(np.floor((weights - 1.0).clip(0).cumsum() + 0.5), prepend=0).astype(int)
    return np.repeat(np.arange(n_rows), further + (weights > 0))
