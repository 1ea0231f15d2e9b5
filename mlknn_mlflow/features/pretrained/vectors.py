"""Each distinct picture or text is encoded once, and its vector kept on disk by its content."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.features.pretrained.networks import network_of
from mlknn_mlflow.features.pretrained.weights import Weights

_METHOD = 1  # rises when the same weights would give other vectors
_FEWEST_FOR_A_BAR = 64


def embed(weights: Weights, values: pd.Series, size: int | None = None) -> np.ndarray:
    """Vectors of length 1, and zeros for gaps.

    `size` is known once a model is fitted. What it is asked about after that is never written to
    the disk, since it may come from a request.
    """
    codes, distinct = pd.factorize(values)
    cells = distinct.tolist()
    keys = [sha256(str(cell).encode()).digest() for cell in cells]
    found = _recalled(weights, keys)
    # Texts of one length need no padding.
    missing = sorted(
        (at for at, key in enumerate(keys) if key not in found), key=lambda at: -len(str(cells[at]))
    )
    waiting = (keys[at] for at in missing)
    for batch in _encoded(weights, [cells[at] for at in missing]):
        new = {key: vector for vector, key in zip(batch, waiting, strict=False)}
        found |= new
        if size is None:
            _remember(weights, new)
    size = size or (len(found[keys[0]]) if keys else network_of(weights).size)
    vectors = np.array([*(found[key] for key in keys), np.zeros(size, np.float32)])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors[codes]


def _encoded(weights: Weights, cells: Sequence[Any]) -> Iterator[np.ndarray]:
    if not cells:
        return
    from tqdm.auto import tqdm

    network, unit = network_of(weights), " pictures" if weights.reads_pictures else " texts"
    is_short = len(cells) < _FEWEST_FOR_A_BAR
    with tqdm(desc="Encoding", total=len(cells), unit=unit, disable=is_short or None) as bar:
        for batch in network.batches(cells):
            bar.update(len(batch))
            yield batch


def _cache_file(weights: Weights) -> Path:
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "mlknn-mlflow", f"{weights.digest}-{_METHOD}.sqlite").absolute()


def _recalled(weights: Weights, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
    """A cache that is missing, damaged or read-only costs only time."""
    found = {}
    if keys and (file := _cache_file(weights)).exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as cache:
            for key in keys:
                for (vector,) in cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]):
                    found[key] = np.frombuffer(vector, "<f4")
    return found


def _remember(weights: Weights, vectors: dict[bytes, np.ndarray]) -> None:
    file = _cache_file(weights)
    with suppress(sqlite3.Error, OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file)) as cache, cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            rows = ((key, vector.astype("<f4").tobytes()) for key, vector in vectors.items())
            cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
