"""The default search with pretrained encoders, and the speed of encoding beside the libraries'.

    python -m experiments.encoders

scenes/{train,test}.csv, with the columns `image` and `tags`, must be under MLKNN_DATA_DIR. Each
search runs twice, on a cache of vectors that starts empty.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.scratch import scratch_store, timed
from mlknn_mlflow import load_dataset, tune
from mlknn_mlflow.features.embeddings import embed
from mlknn_mlflow.features.pretrained import PICTURE_ENCODER, Weights

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def library_for_pictures(pictures):
    import torch
    from PIL import Image
    from transformers import AutoModel

    model = AutoModel.from_pretrained(PICTURE_ENCODER)

    @torch.inference_mode()
    def encode():
        for start in range(0, len(pictures), 32):
            images = (
                Image.open(each.source).convert("RGB") for each in pictures[start : start + 32]
            )
            pixels = np.stack([image.resize((224, 224)) for image in images]) / np.float32(255)
            model(pixel_values=torch.from_numpy(pixels).permute(0, 3, 1, 2))

    return encode


def library_for_texts(texts):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(SENTENCE_ENCODER)
    return lambda: model.encode(texts.tolist(), batch_size=64)


def compare_speed(name, cells, library):
    """Ours includes hashing the cells and writing the cache, which is emptied for each turn."""
    from huggingface_hub import constants

    weights, theirs, turns = Weights.named(name), library(cells), []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as constants.HF_ASSETS_CACHE:
            turns.append((timed(embed, weights, cells)[1], timed(theirs)[1]))
    ours, peer = len(cells) / np.min(turns, axis=0)
    print(f"{name}: {ours:.1f} a second, the library {peer:.1f}; {ours / peer:.2f}×", flush=True)


def search_twice(data, **options):
    from huggingface_hub import constants

    with scratch_store(), tempfile.TemporaryDirectory() as constants.HF_ASSETS_CACHE:
        (result, first), (_, second) = (timed(lambda: tune(data, **options)) for _ in range(2))
    print(
        f"{result.test['micro_f1']:.4f} in {first:.0f} s, then {second:.0f} s\n{result}", flush=True
    )


def main():
    scenes = Path(os.environ["MLKNN_DATA_DIR"], "scenes")
    pictures = load_dataset(
        pd.read_csv(scenes / "test.csv", nrows=48).assign(
            image=lambda table: f"{scenes}/" + table["image"]
        ),
        "tags",
        test_size=0,
    ).X["image"]
    compare_speed(PICTURE_ENCODER, pictures, library_for_pictures)
    compare_speed(SENTENCE_ENCODER, load_dataset("cooking").X_test["text"], library_for_texts)
    search_twice(scenes / "train.csv", labels="tags", test=scenes / "test.csv")
    search_twice("cooking", encoder=SENTENCE_ENCODER)


if __name__ == "__main__":
    main()
