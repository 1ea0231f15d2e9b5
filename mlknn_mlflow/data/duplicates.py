"""Rows with the same features."""

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.dataset import Features

_GLANCE_COLUMNS = 3


def row_fingerprints(*parts: Features) -> np.ndarray:
    """One 64-bit number for each row of the parts in turn, the same for equal rows."""
    if sparse.issparse(parts[0]):
        return np.concatenate([_sparse_fingerprints(part) for part in parts])
    frames = [pd.DataFrame(part, copy=False) for part in parts]
    # A few columns tell most rows apart, which saves hashing the rest.
    prints = np.concatenate([_fingerprints(frame.iloc[:, :_GLANCE_COLUMNS]) for frame in frames])
    ordered = np.sort(prints)
    alike = pd.Index(prints).isin(ordered[1:][ordered[1:] == ordered[:-1]])
    masks = np.split(alike, np.cumsum([len(frame) for frame in frames])[:-1])
    prints[alike] = np.concatenate(
        [_fingerprints(frame[mask]) for frame, mask in zip(frames, masks, strict=True)]
    )
    return prints


def _fingerprints(frame: pd.DataFrame) -> np.ndarray:
    if len(frame) == 0:
        return np.empty(0, dtype=np.uint64)
    frame = frame.copy(deep=False)
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        frame[name] = frame[name].map(np.ndarray.tobytes, na_action="ignore").map(hash)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def _sparse_fingerprints(X: sparse.csr_matrix) -> np.ndarray:
    entries = _fingerprints(pd.DataFrame({"column": X.indices.astype(np.int64), "value": X.data}))
    totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(entries)])
    return np.diff(totals[X.indptr])
