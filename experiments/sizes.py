"""Whole default searches on made-up tables of growing size, beside LightGBM.

    python -m experiments.sizes [KIND ...] [--rows 500 4000 ...]

The peer is one 5-fold cross-validation of LightGBM per label, with 200 trees. Both sides use all
cores. The sizes lie just under the limits at which the search changes its ways.
"""

import argparse

import numpy as np
import pandas as pd

from experiments.accuracy import cross_validate_lightgbm
from experiments.scratch import scratch_store, timed
from mlknn_mlflow import load_dataset, tune

TRAINING_ROWS = [500, 1_600, 4_000, 6_000, 10_000, 20_000, 100_000]
TEST_ROWS, N_LABELS = 5_000, 10


def numeric(random, n_rows):
    """40 measurements, on which the labels depend smoothly."""
    X = random.normal(size=(n_rows, 8)) @ random.normal(size=(8, 40)) + random.normal(
        size=(n_rows, 40)
    )
    signs = np.tanh(X @ random.normal(0, 0.1, (40, 12))) @ random.normal(size=(12, N_LABELS))
    return X, signs + random.normal(size=signs.shape) > 2


def mixed(random, n_rows):
    """20 skewed amounts with gaps and 5 categories; each label follows a rule on three of them."""
    amounts, codes = random.lognormal(size=(n_rows, 20)), random.integers(12, size=(n_rows, 5))
    a, b, c = (
        random.integers(20, size=N_LABELS),
        random.integers(20, size=N_LABELS),
        np.arange(N_LABELS) % 5,
    )
    signs = (amounts[:, a] > 1.5) * 2.0 + np.log(amounts[:, b]) * (codes[:, c] % 3 - 1)
    amounts[random.random(amounts.shape) < 0.1] = np.nan
    X = (
        pd.DataFrame(amounts)
        .add_prefix("amount")
        .join(pd.DataFrame(codes).add_prefix("kind").map("k{}".format))
    )
    return X, signs + random.normal(0, 0.5, signs.shape) > 1.8


def text(random, n_rows):
    """30 words, some of which are typical of a row's two topics out of 50."""
    topics = random.integers(50, size=(n_rows, 2))
    typical = 1_000 + topics.repeat(3, axis=1) * 40 + random.zipf(1.3, (n_rows, 6)) % 60
    words = np.hstack([typical, random.zipf(1.2, (n_rows, 24)) % 20_000])
    vocabulary = np.array(
        ["".join(random.choice(list("aeioubdgklmnprst"), 6)) for _ in range(20_000)]
    )
    return list(map(" ".join, vocabulary[words])), np.eye(50, dtype=bool)[topics].any(axis=1)


KINDS = {each.__name__: each for each in (numeric, mixed, text)}


def dataset(kind, n_rows):
    """Every size has the same task and the same test rows."""
    X, Y = KINDS[kind](np.random.default_rng(0), max(TRAINING_ROWS) + TEST_ROWS)
    test = X[-TEST_ROWS:], Y[-TEST_ROWS:].astype(int)
    return load_dataset(X[:n_rows], Y[:n_rows].astype(int), test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--rows", type=int, nargs="+", default=TRAINING_ROWS)
    options = parser.parse_args()
    for kind in options.kinds:
        with scratch_store():
            tune(dataset(kind, 500), 15, register=False)  # imports, the store's tables, compilation
            for n_rows in options.rows:
                data = dataset(kind, n_rows)
                result, seconds = timed(lambda data=data: tune(data, register=False))
                score = result.test["micro_f1"]
                line = f"{kind}, {n_rows:,} rows: {seconds:.1f} s, micro-F1 {score:.3f}"
                if kind != "text":
                    peer = timed(cross_validate_lightgbm, data)[1]
                    line += f"; LightGBM {peer:.1f} s, so {seconds / peer:.1f} times that"
                print(f"{line}; {result.ranked[0].description}", flush=True)


if __name__ == "__main__":
    main()
