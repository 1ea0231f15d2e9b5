"""A hash of each row, by which a model recognises the rows that it was trained on."""

import numpy as np

from mlknn_mlflow.compiling import kernel, step
from mlknn_mlflow.estimators.encoding import Encoded

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DROPPED_BITS = np.uint64(16)  # a trip through a text file may change the last digits


def fingerprint_rows(encoded: Encoded) -> np.ndarray:
    hashes = np.zeros(len(encoded.measures), dtype=np.uint64)
    _add_dense(hashes, np.ascontiguousarray(encoded.measures + 0.0).view(np.uint64))  # −0 is 0
    for block in encoded[1:]:
        if block is not None:
            hashes *= _GOLDEN
            _add_sparse(hashes, block.indptr, block.indices, block.data.view(np.uint64))
    return hashes


@step
def _hash_cell(column: int, bits: np.uint64) -> np.uint64:
    rounded = ((bits >> (_DROPPED_BITS - np.uint64(1))) + np.uint64(1)) >> np.uint64(1)
    mixed = rounded + np.uint64(column + 1) * _GOLDEN
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * _GOLDEN
    return mixed ^ (mixed >> np.uint64(29))


@kernel
def _add_dense(hashes: np.ndarray, bits: np.ndarray) -> None:
    for row in range(len(hashes)):
        for column in range(bits.shape[1]):
            hashes[row] += _hash_cell(column, bits[row, column])


@kernel
def _add_sparse(
    hashes: np.ndarray, starts: np.ndarray, columns: np.ndarray, bits: np.ndarray
) -> None:
    for row in range(len(hashes)):
        for place in range(starts[row], starts[row + 1]):
            hashes[row] += _hash_cell(columns[place], bits[place])
