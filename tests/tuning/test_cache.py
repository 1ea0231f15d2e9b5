"""The cache that lets the trials of a search share their expensive steps."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from mlknn_mlflow import MLkNNClassifier, load_dataset
from mlknn_mlflow.neighbors import NeighborIndex
from mlknn_mlflow.tuning.workspace import Memory, RowsCache, bytes_held
from tests.support import answers_of, mixed_table


def test_the_memory_forgets_what_was_used_longest_ago():
    memory, computed = Memory(max_bytes=2000), []
    for key in "abacab":
        memory.get(key, lambda key=key: computed.append(key) or np.zeros(100))
    assert computed == ["a", "b", "c", "b"]


def test_a_value_beyond_the_largest_share_is_not_kept():
    memory, computed = Memory(max_bytes=100_000, largest_share=0.02), []
    for size in (10, 1000, 10, 1000):
        memory.get(size, lambda size=size: computed.append(size) or np.zeros(size))
    assert computed == [10, 1000, 1000]


def test_threads_compute_a_value_once():
    memory, computed = Memory(max_bytes=2000), []
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(memory.get, "key", lambda: computed.append(time.sleep(0.05)))
    assert len(computed) == 1


def test_a_table_counts_with_its_text():
    assert bytes_held([pd.DataFrame({"text": ["a" * 1000] * 100})]) > 100_000


def test_fits_that_share_a_cache_equal_plain_ones_and_share_their_graphs(monkeypatch):
    data, memory, random = (
        load_dataset(mixed_table(), "tags"),
        Memory(10**9),
        np.random.default_rng(0),
    )
    choices = {
        "k": [1, 5, 12],
        "distance": ["euclidean", "cosine"],
        "postprocessor": ["half", "bayes", "linear", "learned"],
        "scaling": ["none", "standard"],
        "feature_weights": ["none", "covariance"],
        "vote_weights": ["uniform", "distance"],
        "blend": [0, 0.5],
        "partner": ["ridge", "trees"],
        "ridge": ["kernel", "linear"],
        "dates": ["all", "none"],
        "cut_for": [None, "macro_f1"],
    }
    models = [
        MLkNNClassifier(
            **{name: each[random.integers(len(each))] for name, each in choices.items()}
        )
        for _ in range(25)
    ]
    training, held = RowsCache(memory, "training", neighbor_depth=13), RowsCache(memory, "held")
    plain = [answers_of(each.fit(data.X, data.labels, data.schema), data.X_test) for each in models]
    for _ in range(2):
        for model, expected in zip(models, plain, strict=True):
            model.fit(data.X, data.labels, data.schema, cache=training)
            candidates, *values = model.predictions(data.X_test, held)
            np.testing.assert_array_equal(list(map(candidates.as_matrix, values)), expected)
        monkeypatch.setattr(NeighborIndex, "__init__", None)  # The second round needs no index.
