"""GoEmotions from sentence embeddings: the default search, exact and approximate, and tf-idf.

python -m experiments.embeddings FOLDER

FOLDER holds train.csv and test.csv, with the columns `text` and `emotions`. The embeddings are
written to the current folder, and reused from there.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.scratch import scratch_store
from mlknn_mlflow import load_dataset, tune


def embedded(path):
    table, kept = pd.read_csv(path, keep_default_na=False), Path(f"{path.stem}-embeddings.npy")
    if not kept.exists():
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        np.save(kept, encoder.encode(table["text"].tolist(), batch_size=128))
    return pd.DataFrame({"embedding": list(np.load(kept)), "emotions": table["emotions"]})


def main(folder):
    train, test = (Path(folder, f"{part}.csv") for part in ("train", "test"))
    vectors = load_dataset(embedded(train), "emotions", embedded(test))
    searches = {
        "embeddings, exact": (vectors, "exact"),
        "embeddings, approximate": (vectors, "approximate"),
        "tf-idf": (load_dataset(train, "emotions", test), "exact"),
    }
    for name, (data, search) in searches.items():
        with scratch_store():
            started = time.perf_counter()
            result = tune(data, search=search)
            print(
                f"{name}: test micro-F1 {result.test['micro_f1']:.4f}, recall@10 "
                f"{result.model.neighbor_recall_:.3f}, {time.perf_counter() - started:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1])
