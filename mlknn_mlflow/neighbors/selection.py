"""Select the smallest of many numbers, each packed with its index into one int64 code.

Non-negative floats have the same order as their bits. The high 32 bits of a code come from
the float, and the low 32 bits hold the index. So codes are ordered by value, and no two are equal.
"""

import numpy as np

from mlknn_mlflow.compiling import step

INDEX_MASK = 2**32 - 1
CODE_PRECISION = 2.0**-20  # A value is rounded down by at most this share.


@step
def encode(value: float, index: int) -> np.int64:
    return (np.float64(value).view(np.int64) & (2**63 - 1 - INDEX_MASK)) | index


def encode_all(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return encode.py_func(values, indices)


@step
def value_of(code: int) -> float:
    return np.int64(code & ~INDEX_MASK).view(np.float64)


@step
def move_smallest_first(codes: np.ndarray, count: int) -> int:
    """Move the ``count`` smallest codes to the front by quickselect, and return their largest."""
    low, high = 0, len(codes) - 1
    while low < high:
        split = low + _partition(codes[low : high + 1])
        if split >= count - 1:
            high = split - 1
        if split <= count - 1:
            low = split + 1
    return codes[count - 1]


@step
def _partition(codes: np.ndarray) -> np.int64:
    last = len(codes) - 1
    pivot = codes[last // 2]
    codes[last // 2] = codes[last]
    split = np.uint64(0)
    # Always swapping is faster than a branch that cannot be predicted.
    for position in range(last):
        code = codes[position]
        codes[position] = codes[split]
        codes[split] = code
        split += np.uint64(code < pivot)
    codes[last] = codes[split]
    codes[split] = pivot
    return np.int64(split)
