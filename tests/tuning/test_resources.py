import sys

import numpy as np
import pytest
from scipy import sparse

from mlknn_mlflow import InputError, load_dataset, tune
from mlknn_mlflow.tuning import resources
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from tests.support import children, numeric_table

DENSE = load_dataset(numeric_table(), "tags")
SPARSE = load_dataset(sparse.random(200, 50, 0.05, random_state=0), np.tri(200, 3, -100))


@pytest.fixture
def everything_is_slow(monkeypatch):
    monkeypatch.setattr(resources, "_FEWEST_SLOW_ROWS", 0)
    monkeypatch.setattr(resources, "_LONG_SECONDS", 0)


@pytest.mark.parametrize(
    ("threads", "expected"), [(1, "10 hours on 1 thread."), (20, "30 minutes on 20 threads.")]
)
def test_the_warning_gives_an_estimate_and_the_options(threads, expected):
    forecast = resources.Forecast(1_000_000, 36_000, is_sparse=False)
    assert f"1,000,000 rows will take about {expected}" in forecast.warning(threads)
    assert "Try --search approximate" in forecast.warning(threads)
    assert forecast.warning(100) is None


def test_only_a_slow_exact_search_is_announced(store, caplog, everything_is_slow):
    tune(DENSE, 1, search="approximate")
    assert "Exact search" not in caplog.text
    tune(DENSE, 1)
    assert "Exact search among 162 rows" in caplog.text
    assert "always searched exactly" in Search(SPARSE, Settings(search="approximate")).warning()


def test_an_approximate_search_logs_its_recall_and_resumes_as_one(store):
    data = load_dataset(numeric_table(27_000), "tags")
    first = tune(data, 1, folds=2, space="paper", search="approximate")
    recall = store.get_run(first.run_id).data.metrics["neighbors/recall_at_10"]
    assert 0.95 <= recall == first.model.neighbor_recall_ < 1
    with pytest.raises(InputError, match="search was approximate, not exact"):
        tune(data, resume=first.run_id, search="exact")
    tune(data, 2, resume=first.run_id)
    assert [run.data.params["search"] for run in children(store, first.run_id)] == [
        "approximate"
    ] * 2


@pytest.mark.parametrize(
    ("module", "option"), [("faiss", {"search": "approximate"}), ("distributed", {"client": "x"})]
)
def test_a_missing_extra_is_named_before_any_run(store, monkeypatch, module, option):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"needs {module}: pip install"):
        tune(DENSE, **option)
    assert store.search_runs(["0"]) == []
