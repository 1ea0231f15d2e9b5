"""Time and peak memory of a default search on large made-up tables.

python experiments/growth.py dense    200,000 × 128 clustered rows, 100 labels
python experiments/growth.py sparse   15,000 × 5,000 word counts, 1,000 labels
"""

import argparse
import os
import resource
import tempfile
import time

import mlflow
import numpy as np
from scipy import sparse

from mlknn_mlflow import load_dataset, tune

RANDOM = np.random.default_rng(0)


def labels_of(topics, n_topics, n_labels):
    """Each topic has five labels, and a row shows each with a chance of 70%."""
    own = RANDOM.integers(n_labels, size=(n_topics, 5))[topics]
    Y = np.zeros((len(topics), n_labels), np.int8)
    np.put_along_axis(Y, own, RANDOM.random(own.shape) < 0.7, axis=1)
    return Y


def dense_table(n_rows=200_000):
    topics = RANDOM.integers(500, size=n_rows)
    X = RANDOM.normal(0, 0.5, (500, 128))[topics] + RANDOM.normal(size=(n_rows, 128))
    return X, labels_of(topics, 500, 100)


def sparse_table(n_rows=15_000):
    topics = RANDOM.integers(600, size=n_rows)
    own_words = RANDOM.integers(5_000, size=(600, 60))
    topical = own_words[topics[:, None], RANDOM.integers(60, size=(n_rows, 15))]
    words = np.hstack([topical, RANDOM.zipf(1.2, (n_rows, 65)) % 5_000])
    cells = np.arange(n_rows).repeat(words.shape[1]), words.ravel()
    X = sparse.csr_matrix((np.ones(words.size), cells), shape=(n_rows, 5_000))
    return X, labels_of(topics, 600, 1_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=["dense", "sparse"])
    data = load_dataset(
        *{"dense": dense_table, "sparse": sparse_table}[parser.parse_args().shape]()
    )
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        result = tune(data)
    print(result.trials.groupby("postprocessor")["seconds"].agg(["count", "median", "sum"]))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{data}\n{result.best_params}\ntest micro-F1 {result.test['micro_f1']:.3f}")
    print(f"{time.perf_counter() - started:.0f} s, peak {gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
