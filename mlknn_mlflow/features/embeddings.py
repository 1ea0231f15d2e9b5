"""Pictures and sentences as vectors from a pretrained encoder, with a cache on disk."""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import InputError, import_extra
from mlknn_mlflow.features.pretrained import Weights
from mlknn_mlflow.schema.pictures import Picture
from mlknn_mlflow.threads import one_ahead, run_parallel

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_TEXTS_AT_ONCE, _PICTURES_AT_ONCE = 1_024, 8
# Tokenizers are not thread-safe, and torch already uses all cores.
_one_at_a_time = threading.Lock()

_METHOD = 1  # Increase this number whenever the same weights would give different vectors.
_FEWEST_FOR_A_BAR = 64


class SentenceNetwork:
    def __init__(self, weights: Weights) -> None:
        library = import_extra(
            "sentence_transformers", "A sentence encoder", "sentence-transformers"
        )
        self._model = library.SentenceTransformer(str(weights.folder), **_LOCAL).float()
        self.size = self._model.encode([""]).shape[1]

    def batches(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = list(texts[start : start + _TEXTS_AT_ONCE])
            with _one_at_a_time:
                vectors = self._model.encode(some, batch_size=64, show_progress_bar=False)
            yield vectors


class PictureNetwork:
    """A pretrained network for pictures.

    Pictures are resized to a square without cropping, because a label may concern the edge.
    """

    def __init__(self, weights: Weights) -> None:
        import torch
        from transformers import AutoModel

        settings = json.loads((weights.folder / "preprocessor_config.json").read_text("utf-8"))
        size = settings.get("crop_size") or settings.get("size") or 224
        self._side = min(filter(None, size.values())) if isinstance(size, dict) else size
        self._mean = np.float32(settings.get("image_mean", 0.5)) * 255
        self._spread = np.float32(settings.get("image_std", 0.5)) * 255
        self._device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        model = AutoModel.from_pretrained(weights.folder, use_safetensors=True, **_LOCAL)
        self._model = getattr(model, "vision_model", model).to(self._device, torch.float32).eval()
        self.size = self._vectors(np.zeros((1, self._side, self._side, 3), np.float32)).shape[1]

    def batches(self, pictures: Sequence[Picture]) -> Iterator[np.ndarray]:
        decoded = (
            np.stack(run_parallel(self._decoded, pictures[start : start + _PICTURES_AT_ONCE]))
            for start in range(0, len(pictures), _PICTURES_AT_ONCE)
        )
        return map(self._vectors, one_ahead(decoded))

    def _decoded(self, picture: Picture) -> np.ndarray:
        from PIL.Image import Resampling

        square = picture.pixels(self._side).resize((self._side, self._side), Resampling.BICUBIC)
        return (np.asarray(square, np.float32) - self._mean) / self._spread

    def _vectors(self, pixels: np.ndarray) -> np.ndarray:
        """Pool the output: class token and mean patch for a transformer, and otherwise the mean."""
        import torch

        with _one_at_a_time, torch.inference_mode():
            batch = torch.from_numpy(pixels).permute(0, 3, 1, 2).to(self._device)
            states = self._model(pixel_values=batch).last_hidden_state
            if states.ndim == 4:
                return states.mean(dim=(2, 3)).cpu().numpy()
            return torch.cat([states[:, 0], states[:, 1:].mean(dim=1)], dim=1).cpu().numpy()


@cache
def network_of(weights: Weights) -> Any:
    from transformers.utils import logging

    logging.disable_progress_bar()  # The library draws a progress bar while it loads the weights.
    try:
        return (PictureNetwork if weights.reads_pictures else SentenceNetwork)(weights)
    except (OSError, ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(
            f"The encoder {weights.name} cannot be used ({str(error).strip().splitlines()[0]})\n"
            "Choose one that sentence-transformers or transformers loads without remote code."
        ) from error


def embed(weights: Weights, values: pd.Series, size: int | None = None) -> np.ndarray:
    """Return a vector of length 1 for each value, and zeros for a missing value.

    `size` is known once a model is fitted. From then on no vector is cached on disk, because the
    values may come from a request.
    """
    codes, distinct = pd.factorize(values)
    cells = distinct.tolist()
    keys = [sha256(str(cell).encode()).digest() for cell in cells]
    found = _recalled(weights, keys)
    # Texts of similar length need little padding when they share a batch.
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
    """Read vectors from the disk cache. A missing or damaged cache only costs time."""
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
