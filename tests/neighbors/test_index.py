import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from mlknn_mlflow import threads
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.neighbors import DISTANCES, Graph, NeighborIndex, dense
from mlknn_mlflow.neighbors.dense import DenseSearch
from mlknn_mlflow.neighbors.tree import TreeSearch
from tests.neighbors.brute_force import all_distances, assert_is_nearest

each_distance = pytest.mark.parametrize("distance", list(DISTANCES))


def gaussian(rng, n):
    return rng.normal(size=(n, 19))


def words(rng, n):
    return (rng.random((n, 150)) < 0.4 / np.arange(1, 151) ** 0.7).astype(float)


def weighted_words(rng, n):
    return words(rng, n) * rng.normal(size=(n, 150))


def timestamps(rng, n):
    return 1.7e9 + rng.uniform(0, 1e7, (n, 1))


DATA = {
    "gaussian": gaussian,
    "one feature": lambda rng, n: rng.normal(size=(n, 1)),
    "three features": lambda rng, n: rng.normal(size=(n, 3)),
    "sorted": lambda rng, n: np.sort(gaussian(rng, n), axis=0),
    "huge offset": lambda rng, n: gaussian(rng, n) + 1e9,
    "timestamps": lambda rng, n: np.hstack([timestamps(rng, n), gaussian(rng, n)]),
    "far clusters": lambda rng, n: gaussian(rng, n) + 1e8 * rng.integers(0, 2, (n, 1)),
    "mixed columns": lambda rng, n: gaussian(rng, n) * np.logspace(-30, 30, 19),
    "mixed rows": lambda rng, n: gaussian(rng, n) * 10.0 ** rng.choice([-30, 0, 30], (n, 1)),
    "tiny": lambda rng, n: gaussian(rng, n) * 1e-30,
    "duplicates": lambda rng, n: gaussian(rng, 7)[rng.integers(0, 7, n)],
    "all equal": lambda rng, n: np.full((n, 19), 0.1),
    "all zero": lambda rng, n: np.zeros((n, 19)),
    "some zero": lambda rng, n: gaussian(rng, n) * (rng.random((n, 1)) < 0.5),
    "words": words,
    "weighted words": weighted_words,
    "duplicate words": lambda rng, n: weighted_words(rng, 7)[rng.integers(0, 7, n)],
    "mixed words": lambda rng, n: words(rng, n) * 10.0 ** rng.choice([-30, 0, 30], (n, 1)),
    "numbers beside words": lambda rng, n: np.hstack(
        [weighted_words(rng, n), timestamps(rng, n), rng.normal(size=(n, 2))]
    ),
    "rare timestamps": lambda rng, n: np.hstack(
        [(1.7e9 + rng.normal(size=(n, 1))) * (rng.random((n, 1)) < 0.3), weighted_words(rng, n)]
    ),
}


def make(name, n):
    return DATA[name](np.random.default_rng(0), n)


def assert_same(graph, other):
    np.testing.assert_array_equal(graph.indices, other.indices)
    np.testing.assert_array_equal(graph.distances, other.distances)


@each_distance
@pytest.mark.parametrize("name", DATA)
def test_matches_brute_force(name, distance):
    queries, rows = np.split(make(name, 641), [40])
    index = NeighborIndex(rows, distance)
    wide = index.leave_one_out(101)
    assert_is_nearest(wide, rows, rows, distance, leave_one_out=True)
    assert_is_nearest(index.query(queries, 10), queries, rows, distance)
    for k in (1, 10):
        assert_same(index.leave_one_out(k), Graph(*(part[:, :k] for part in wide)))


@each_distance
@pytest.mark.parametrize("name", DATA)
def test_some_rows_neighbours_are_those_of_the_whole_graph(name, distance):
    index, some = NeighborIndex(make(name, 300), distance), np.array([299, 0, 17, 18])
    whole = index.leave_one_out(9)
    assert_same(index.leave_one_out(9, some), Graph(*(part[some] for part in whole)))


@each_distance
@pytest.mark.parametrize("name", ["gaussian", "duplicates", "timestamps"])
def test_measuring_rows_in_stretches_changes_nothing(name, distance, monkeypatch):
    index = NeighborIndex(make(name, 400), distance)
    whole = index.leave_one_out(60)
    monkeypatch.setattr(dense, "_BYTES_IN_CACHE", 5_000)
    assert_same(index.leave_one_out(60), whole)


@each_distance
@given(data=st.data())
def test_matches_brute_force_on_degenerate_data(distance, data):
    values = st.sampled_from([0, 1, -1, 2, 0.1, 1e-30, 1e30, -1e30, 1e9, 1e9 + 1])
    n_rows, n_features = data.draw(st.integers(2, 70)), data.draw(st.integers(1, 20))
    rows = data.draw(arrays(float, (n_rows, n_features), elements=values))
    queries = data.draw(arrays(float, (3, n_features), elements=values))
    k = data.draw(st.sampled_from([1, n_rows // 2, n_rows - 1]))
    for padding in (0, 10 * n_features):  # zero columns lead to the inverted index
        rows, queries = (np.pad(matrix, [(0, 0), (0, padding)]) for matrix in (rows, queries))
        index = NeighborIndex(rows, distance)
        assert_is_nearest(index.leave_one_out(k), rows, rows, distance, leave_one_out=True)
        assert_is_nearest(index.query(queries, k + 1), queries, rows, distance)


@each_distance
@pytest.mark.parametrize("name", DATA)
def test_tree_gives_the_same_graph_as_screening(name, distance):
    queries, rows = np.split(make(name, 330)[:, :4], [30])
    screening = DenseSearch(rows, DISTANCES[distance])
    tree = TreeSearch(screening)
    assert_same(tree.leave_one_out(5), screening.leave_one_out(5))
    assert_same(tree.query(queries, 300), screening.query(queries, 300))
    assert_same(tree.query(queries * 1e250, 2), screening.query(queries * 1e250, 2))


@each_distance
@pytest.mark.parametrize("decimals", [0, 9])
def test_many_narrow_rows_are_searched_exactly_whichever_method_wins(distance, decimals):
    rows = make("gaussian", 30_000)[:, :2].round(decimals)
    index = pickle.loads(pickle.dumps(NeighborIndex(sparse.csr_array(rows), distance)))
    assert_is_nearest(index.query(rows[:20], 10), rows[:20], rows, distance)


@each_distance
@pytest.mark.parametrize("padding", [0, 100])
@pytest.mark.parametrize("n_features", [3, 9])
def test_ties_on_counts_go_to_the_lower_index(distance, padding, n_features):
    counts = np.random.default_rng(0).poisson(0.7, (600, n_features))
    rows = np.pad(counts, [(0, 0), (0, padding)])
    if distance == "cosine":
        sizes = np.maximum((rows**2).sum(axis=1), 1).tolist()
        keys = [
            [-Fraction(dot**2, size) for dot, size in zip(dots, sizes, strict=True)]
            for dots in (rows[:30] @ rows.T).tolist()
        ]
    else:
        keys = all_distances(rows[:30], rows, distance)
    expected = [sorted(range(600), key=row_keys.__getitem__)[:20] for row_keys in keys]
    assert NeighborIndex(rows, distance).query(rows[:30], 20).indices.tolist() == expected


def test_small_angles_keep_their_digits():
    rows = np.array([[1e9, 0], [1e9, 3], [1e9, 1]])
    graph = NeighborIndex(rows, "cosine").query(rows[:1], 3)
    assert graph.indices.tolist() == [[0, 2, 1]]
    np.testing.assert_allclose(graph.distances, [[0, 0.5e-18, 4.5e-18]])


@pytest.mark.parametrize("name", ["gaussian", "weighted words"])
@pytest.mark.parametrize("factor", [2.0**-900, 2.0**900])
def test_cosine_ignores_any_scale(name, factor):
    rows = make(name, 80)
    expected = NeighborIndex(rows, "cosine").leave_one_out(5)
    assert_same(NeighborIndex(rows * factor, "cosine").leave_one_out(5), expected)


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize("name", ["three features", "gaussian", "weighted words"])
def test_overflowing_distances_still_name_real_rows(name, distance):
    rows = np.sign(make(name, 80)) * 1.7e308
    indices = NeighborIndex(rows, distance).leave_one_out(79).indices
    assert np.sort(indices).tolist() == [[j for j in range(80) if j != i] for i in range(80)]


@each_distance
@given(data=st.data())
def test_any_finite_rows_get_k_different_rows(distance, data):
    sizes = [0, 5e-324, 1e-160, 1, 1.2e154, 1e200, np.finfo(float).max]
    values = st.sampled_from(sizes + [-size for size in sizes])
    n_rows, n_features = data.draw(st.integers(2, 70)), data.draw(st.integers(1, 5))
    cells = data.draw(arrays(float, (n_rows + 3, n_features), elements=values))
    k = data.draw(st.sampled_from([1, n_rows // 2, n_rows - 1]))
    padded = np.pad(cells, [(0, 0), (0, 10 * n_features)])
    for index, queries in (
        (NeighborIndex(cells[3:], distance), cells[:3]),
        (NeighborIndex(padded[3:], distance), padded[:3]),
        (TreeSearch(DenseSearch(cells[3:], DISTANCES[distance])), cells[:3]),
    ):
        for distances, indices in (index.leave_one_out(k), index.query(queries, k)):
            assert (distances >= 0).all()
            assert 0 <= indices.min() <= indices.max() < n_rows
            assert np.diff(np.sort(indices)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda rows: rows.astype(object)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_cells_that_are_not_finite_are_refused(form, value):
    faulty = np.eye(3)
    faulty[2, 1] = value
    with pytest.raises(InputError, match=rf"rows must be finite, but hold {value} at \[2, 1\]"):
        NeighborIndex(form(faulty), "euclidean")
    with pytest.raises(InputError, match="queries must be finite"):
        NeighborIndex(np.eye(3), "euclidean").query(form(faulty), 1)


@each_distance
@pytest.mark.parametrize("name", ["three features", "gaussian", "duplicates", "weighted words"])
def test_threads_and_batches_change_nothing(name, distance, monkeypatch):
    rows = make(name, 700)
    index = NeighborIndex(rows, distance)
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    graph, batch = index.leave_one_out(12), index.query(rows[:50], 12)
    monkeypatch.setattr(threads, "_LEAST_SECONDS_PER_THREAD", 1e-12)
    for count in (2, 3, 16):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        assert_same(index.leave_one_out(12), graph)
        assert_same(index.query(rows[:50], 12), batch)
    with ThreadPoolExecutor(8) as pool:
        singles = list(pool.map(lambda row: index.query(row[None], 12), rows[:50]))
    assert_same(Graph(*map(np.vstack, zip(*singles, strict=True))), batch)


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


def untidy_csr(rows):
    """Store each row backwards and twice at half its values, zeros included."""
    n_rows, n_features = rows.shape
    values = np.tile(rows[:, ::-1] / 2, 2).ravel()
    columns = np.tile(np.arange(n_features)[::-1], 2 * n_rows)
    starts = np.arange(n_rows + 1) * 2 * n_features
    return sparse.csr_matrix((read_only(values), read_only(columns), starts), rows.shape)


CONTAINERS = {
    "float32": lambda rows: rows.astype(np.float32),
    "uint8": lambda rows: rows.astype(np.uint8),
    "bool": lambda rows: rows.astype(bool),
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "coo": sparse.coo_array,
    "bool csc": lambda rows: sparse.csc_matrix(rows.astype(bool)),
    "untidy csr": untidy_csr,
}


@each_distance
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_features", [10, 150])
def test_container_changes_nothing_and_is_not_changed(container, n_features, distance):
    rows = make("words", 90)[:, :n_features]
    given_rows = CONTAINERS[container](rows)
    plain, index = NeighborIndex(rows, distance), NeighborIndex(given_rows, distance)
    assert_same(index.leave_one_out(7), plain.leave_one_out(7))
    assert_same(plain.query(given_rows, 7), index.query(rows, 7))
    if container == "untidy csr":
        assert given_rows.nnz == 2 * rows.size


@pytest.mark.parametrize("name", ["three features", "gaussian", "words"])
def test_survives_pickling_and_answers_an_empty_batch(name):
    rows = make(name, 50)
    index = NeighborIndex(rows, "cosine")
    assert_same(pickle.loads(pickle.dumps(index)).query(rows, 3), index.query(rows, 3))
    for empty in (rows[:0], sparse.csr_array(rows[:0])):
        distances, indices = index.query(empty, 3)
        assert distances.shape == indices.shape == (0, 3)
        assert (distances.dtype, indices.dtype) == (np.float64, np.int32)


@pytest.mark.parametrize("name", ["far clusters", "all equal", "words"])
def test_memory_stays_far_below_a_full_matrix(name, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    index = NeighborIndex(make(name, 6000), "euclidean")
    index.leave_one_out(5)  # compiling allocates too
    tracemalloc.start()
    index.leave_one_out(5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 / 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NeighborIndex(np.eye(3), "hamming"), "no distance 'hamming'"),
        (lambda: NeighborIndex(np.ones(3), "cosine"), "rows × features"),
        (lambda: NeighborIndex(np.ones((0, 3)), "cosine"), "needs a row"),
        (lambda: NeighborIndex(np.eye(3), "cosine").leave_one_out(3), "from 1 to 2"),
        (lambda: NeighborIndex(np.eye(3), "cosine").query(np.eye(3), 0), "from 1 to 3"),
        (lambda: NeighborIndex(np.eye(3), "cosine").query(np.eye(2), 1), "have 2 features"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
