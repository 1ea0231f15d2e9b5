"""Models of formats 1 and 2 know their training rows by a hash of the encoded features."""

import numpy as np

from mlknn_mlflow.features.encoding import Encoded
from mlknn_mlflow.schema.identity import GOLDEN, add_numbers


def fingerprint_rows(encoded: Encoded) -> np.ndarray:
    hashes = np.zeros(len(encoded.measures), dtype=np.uint64)
    for position, block in enumerate(encoded.blocks):
        if block is not None:
            hashes *= GOLDEN
            add_numbers(hashes, block, np.arange(block.shape[1]), with_zeros=position == 0)
    return hashes
