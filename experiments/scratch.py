"""What the experiments share: a throw-away MLflow store, a stopwatch, and tables."""

import os
import tempfile
import time
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
from scipy import sparse

from mlknn_mlflow import load_dataset
from mlknn_mlflow.data.catalogue import NAMES


@contextmanager
def scratch_store():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        yield


def load(name):
    """A named set; or a folder with train.csv and test.csv, whose last column has the tags."""
    if name in NAMES:
        return load_dataset(name)
    folder = Path(os.environ["MLKNN_DATA_DIR"], name)
    train, test = (next(folder.glob(f"{part}.csv*")) for part in ("train", "test"))
    return replace(load_dataset(train, "last:1", test), name=folder.name)


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def _labels_of(random, topics, n_topics, n_labels):
    """Each topic has five labels, and a row shows each with a chance of 70%."""
    own = random.integers(n_labels, size=(n_topics, 5))[topics]
    Y = np.zeros((len(topics), n_labels), np.int8)
    np.put_along_axis(Y, own, random.random(own.shape) < 0.7, axis=1)
    return Y


def dense_table(n_rows, spread=0.5):
    """128 features and 100 labels, in 500 clusters whose centres have this spread; noise has 1."""
    random = np.random.default_rng(0)
    topics = random.integers(500, size=n_rows)
    X = random.normal(0, spread, (500, 128))[topics] + random.normal(size=(n_rows, 128))
    return X, _labels_of(random, topics, 500, 100)


def sparse_table(n_rows):
    """5,000 word counts and 1,000 labels."""
    random = np.random.default_rng(0)
    topics = random.integers(600, size=n_rows)
    own_words = random.integers(5_000, size=(600, 60))
    topical = own_words[topics[:, None], random.integers(60, size=(n_rows, 15))]
    words = np.hstack([topical, random.zipf(1.2, (n_rows, 65)) % 5_000])
    cells = np.arange(n_rows).repeat(words.shape[1]), words.ravel()
    X = sparse.csr_matrix((np.ones(words.size), cells), shape=(n_rows, 5_000))
    return X, _labels_of(random, topics, 600, 1_000)
