import pickle
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from mlknn_mlflow import InputError, MLkNNClassifier, load_model, save_model, threads
from mlknn_mlflow.neighbors import DISTANCES, NeighborIndex
from mlknn_mlflow.scorers import mlknn
from tests.neighbors.brute_force import all_distances
from tests.neighbors.test_index import assert_same

ROWS = 21_000


def clusters(random, n, spread=1.0):
    centres = np.random.default_rng(1).normal(0, spread, (40, 23))
    return centres[random.integers(40, size=n)] + random.normal(size=(n, 23))


DATA = {
    "clusters": clusters,
    "tight clusters": lambda random, n: clusters(random, n, spread=1_000),
    "a timestamp": lambda random, n: np.c_[clusters(random, n), random.uniform(1e9, 2e9, n)],
    "an outlier": lambda random, n: clusters(random, n) * np.r_[np.ones(n - 1), 1e30][:, None],
    "duplicates": lambda random, n: clusters(random, 30)[random.integers(30, size=n)],
}


def make(name, n=ROWS):
    return DATA[name](np.random.default_rng(0), n)


@pytest.fixture(scope="module")
def index():
    return NeighborIndex(make("clusters"), "euclidean", "approximate")


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("name", DATA)
def test_finds_nearly_all_neighbours_at_their_true_distances(name, distance):
    queries, rows = np.split(make(name, ROWS + 300), [300])
    index = NeighborIndex(rows, distance, "approximate")
    found, truth = index.query(queries, 10), NeighborIndex(rows, distance).query(queries, 10)
    recall = np.mean(found.distances <= truth.distances[:, -1:])
    assert recall >= 0.95
    assert index.recall == pytest.approx(recall, abs=0.02)
    measured = np.take_along_axis(all_distances(queries[:9], rows, distance), found.indices[:9], 1)
    np.testing.assert_allclose(found.distances[:9], measured, atol=1e-12)
    assert (np.diff(found.distances) >= 0).all()
    assert index.approximation or name != "clusters"


def test_rows_that_four_bits_cannot_tell_apart_are_kept_whole():
    rows = np.random.default_rng(0).lognormal(size=(100_000, 30)) * np.logspace(0, 4, 30)
    index = NeighborIndex(rows, "manhattan", "approximate")
    assert index.approximation["levels"] is None
    assert index.recall >= 0.95


@pytest.mark.parametrize(
    "rows", [make("clusters", 500), sparse.random(ROWS, 300, density=0.01, random_state=0)]
)
def test_few_or_sparse_rows_are_searched_exactly(rows):
    index, some = NeighborIndex(rows, "cosine", "approximate"), np.arange(50)
    assert (index.approximation, index.recall) == (None, 1)
    assert_same(index.leave_one_out(5, some), NeighborIndex(rows, "cosine").leave_one_out(5, some))


@settings(max_examples=20)
@given(k=st.integers(1, ROWS), scale=st.sampled_from([0, 1e-300, 1, 1e3, 1e30, 1e150, 1e307]))
def test_any_query_gets_k_different_rows(index, k, scale):
    indices = index.query(make("clusters", 2) * scale, k).indices
    assert [len(set(row)) for row in indices.tolist()] == [k, k]
    assert 0 <= indices.min() <= indices.max() < ROWS


def test_a_row_is_not_its_own_neighbour(index):
    graph, some = index.leave_one_out(3), np.arange(0, ROWS, 500)
    assert (graph.indices != np.arange(ROWS)[:, None]).all()
    np.testing.assert_array_equal(index.leave_one_out(3, some).indices, graph.indices[some])


def test_threads_batches_and_copies_change_nothing(index, monkeypatch):
    rows = make("clusters")
    batch = index.query(rows[:3_000] + 0.5, 12)
    singles = [index.query(row[None] + 0.5, 12).indices[0] for row in rows[:200]]
    np.testing.assert_array_equal(singles, batch.indices[:200])
    with threads.using_threads(1):
        again = NeighborIndex(rows, "euclidean", "approximate")
    restored = NeighborIndex(rows, "euclidean", approximation=index.approximation)
    for other in (again, restored, pickle.loads(pickle.dumps(index))):
        assert_same(other.query(rows[:3_000] + 0.5, 12), batch)
    assert index.query(rows[:0], 3).indices.shape == (0, 3)


@pytest.mark.parametrize(
    "damage",
    [
        {"probes": 0},
        {"surplus": -5},
        {"centres": np.zeros((4, 2))},
        {"levels": np.ones(3)},
        {"origin": np.full(23, np.nan)},
        {"scale": 0.0},
    ],
)
def test_a_damaged_index_is_refused(index, damage):
    with pytest.raises(ValueError, match="do not fit"):
        NeighborIndex(make("clusters"), "euclidean", approximation=index.approximation | damage)


def test_a_model_is_nearly_as_good_and_is_stored_with_its_index(tmp_path, monkeypatch):
    monkeypatch.setattr(mlknn, "_LARGEST_APPROXIMATE_SAMPLE", 5_000)
    new, X = np.split(make("clusters", ROWS + 2_000), [2_000])
    point = {"postprocessor": "logistic", "blend": 0.5, "ridge": "linear", "cut_for": "micro_f1"}
    exact, model = (
        MLkNNClassifier(**point, search=search).fit(X, X[:, :4] > 1)
        for search in ("exact", "approximate")
    )
    assert 0.95 <= model.neighbor_recall_ < exact.neighbor_recall_ == 1
    assert model.leave_one_out().n_rows == 5_000
    mistakes = [np.mean(each.predict(new) != (new[:, :4] > 1)) for each in (exact, model)]
    assert mistakes[1] < mistakes[0] + 0.005

    save_model(model, tmp_path)
    assert "faiss-cpu==" in (tmp_path / "requirements.txt").read_text()
    monkeypatch.setattr("mlknn_mlflow.neighbors.index.learn_approximation", None)
    loaded = load_model(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
    assert loaded.neighbor_recall_ == model.neighbor_recall_

    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(InputError, match=r"^Approximate search needs faiss: pip install faiss-cpu"):
        load_model(tmp_path)


def test_rows_that_no_index_suits_are_searched_exactly_with_a_warning():
    rows = np.random.default_rng(0).normal(size=(ROWS, 60))
    rows[::2, 0] += 1e3  # too coarse in four bits, and no small cells to tell the rest apart
    with pytest.warns(UserWarning, match="the search is exact"):
        assert NeighborIndex(rows, "manhattan", "approximate").approximation is None
