"""Stages, and the cache that lets a search's trials share them."""

import numpy as np
import pandas as pd

from mlknn_mlflow.stages import Given, Stage, compute
from mlknn_mlflow.tuning.cache import StageCache, bytes_held
from mlknn_mlflow.tuning.executor import LocalExecutor


def noted(calls, name, *inputs):
    calls.append(name)
    return name + "".join(inputs)


def large_array(calls):
    calls.append("large")
    return np.zeros(10_000_000)


def test_a_stage_is_computed_once_and_a_costly_one_once_for_all():
    calls, cache = Given("calls", []), StageCache()
    for last in "xy":
        cheap = Stage(noted, calls, "b", Stage(noted, calls, "a"), costly=False)
        assert compute(Stage(noted, calls, last, cheap, cheap), cache) == f"{last}baba"
    assert calls.value == list("abxby")


def test_the_cache_forgets_what_was_used_longest_ago():
    cache, computed = StageCache(max_bytes=2000), []
    for key in "abacab":
        cache.get(key, lambda key=key: computed.append(key) or np.zeros(100))
    assert computed == ["a", "b", "c", "b"]


def test_large_jobs_share_their_small_results_and_drop_their_large_ones():
    calls, executor = Given("calls", []), LocalExecutor()
    for last in "xy":
        stages = [
            Stage(noted, calls, last, Stage(noted, calls, "small")),
            Stage(large_array, calls),
        ]
        executor.submit(stages, is_large=True).result()
    assert calls.value == ["small", "x", "large", "y", "large"]


def test_a_table_counts_with_its_text():
    assert bytes_held([pd.DataFrame({"text": ["a" * 1000] * 100})]) > 100_000
