"""Keep feature values within a range in which no later computation overflows."""

import numpy as np
from scipy import sparse

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.schema.rows import Matrix

LARGEST = 1e100
"""Squares and quotients of values from 1 / LARGEST to LARGEST can be summed without overflow."""

# The largest float32 lies in this range, however it was rounded when it was written.
_FLOAT32_LIMIT = (3.4e38, 3.403e38)


def no_data_as_missing(values: np.ndarray) -> np.ndarray:
    """Replace the largest float64 or float32 with NaN. Raster files mark missing values with it."""
    if not _count_outside(values.ravel("K"), 0.0, _FLOAT32_LIMIT[0]):
        return values
    sizes = np.abs(values)
    is_float32_limit = (sizes >= _FLOAT32_LIMIT[0]) & (sizes <= _FLOAT32_LIMIT[1])
    return np.where(is_float32_limit | (sizes > LARGEST), np.nan, values)


def saturate(rows: Matrix, largest: float = LARGEST) -> Matrix:
    """Clip values to ±`largest`, and set those below 1 / `largest` to zero. Copy only if needed."""
    values = rows.data if sparse.issparse(rows) else rows
    if not _count_outside(values.ravel("K"), 1 / largest, largest):
        return rows
    values = np.where(np.abs(values) < 1 / largest, 0.0, values.clip(-largest, largest))
    return with_values(rows, values) if sparse.issparse(rows) else values


def with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), shape=matrix.shape)


@kernel
def _count_outside(values: np.ndarray, smallest: float, too_large: float) -> int:
    """Count the values outside the range in one pass. Zeros and missing values are not counted."""
    count = 0
    for position in range(len(values)):
        size = abs(values[position])
        count += (size >= too_large) | ((size > 0) & (size < smallest))
    return count
