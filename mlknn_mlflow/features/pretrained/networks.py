"""The networks themselves, loaded from local files and without any code of their own."""

import json
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from mlknn_mlflow.errors import InputError, import_extra
from mlknn_mlflow.features.pretrained.weights import Weights
from mlknn_mlflow.schema.pictures import Picture
from mlknn_mlflow.threads import one_ahead, run_parallel

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_TEXTS_AT_ONCE, _PICTURES_AT_ONCE = 1_024, 8
# Tokenizers are not safe across threads, and torch fills the cores.
_one_at_a_time = threading.Lock()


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
    """It sees the whole picture, squeezed into a square, since a tag may be about its edge."""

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
        """A transformer's class token and mean patch; a convolutional network's mean."""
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

    logging.disable_progress_bar()  # it draws one for loading the weights
    try:
        return (PictureNetwork if weights.reads_pictures else SentenceNetwork)(weights)
    except (OSError, ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(
            f"The encoder {weights.name} cannot be used ({str(error).strip().splitlines()[0]})\n"
            "Choose one that sentence-transformers or transformers loads without remote code."
        ) from error
