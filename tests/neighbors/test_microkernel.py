"""The LLVM code of the dense search: every processor's tile, with every coding of the rows."""

import llvmlite.binding
import numba
import numpy as np
import pytest

from mlknn_mlflow.compiling import _compiled
from mlknn_mlflow.neighbors import DISTANCES, microkernel, quantized, shortlist
from mlknn_mlflow.neighbors.dense import DenseSearch, as_dense_rows
from mlknn_mlflow.neighbors.microkernel import (
    INTEGER_MINIMA,
    MINIMA,
    TILES,
    choose_tile,
    lowest_bit,
)
from mlknn_mlflow.neighbors.quantized import highest_bound
from mlknn_mlflow.neighbors.selection import INDEX_MASK
from tests.neighbors.brute_force import all_distances, assert_is_nearest
from tests.neighbors.test_index import DATA, make

each_distance = pytest.mark.parametrize("distance", list(DISTANCES))


@pytest.fixture(scope="module", params=TILES)
def tile(request):
    """NEON's tile is portable, and so runs here too."""
    chosen = TILES[request.param]
    if chosen.multiply_pairs and not llvmlite.binding.get_host_cpu_features().get(request.param):
        pytest.skip(f"this processor lacks {request.param}")
    with pytest.MonkeyPatch.context() as changes:
        changes.setattr(microkernel, "choose_tile", lambda *_: chosen)
        changes.setattr(shortlist, "_screen", _compiled(shortlist._screen.py_func))
        yield


@pytest.fixture(params=["floats", "integers"])
def coding(request, monkeypatch):
    """Integers even where they would be slow."""
    monkeypatch.setattr(quantized, "_HAS_FAST_INTEGERS", request.param == "integers")
    monkeypatch.setattr(quantized, "_FEWEST_INTEGER_MINIMA_ROWS", 0)
    monkeypatch.setattr(quantized, "_INTEGER_MINIMA_FEATURES", range(2**16))
    monkeypatch.setattr(DenseSearch, "_is_step_too_coarse", lambda _: False)


def all_bounds(search, queries):
    n_rows = len(search.rows.sizes)
    lists = shortlist.empty_shortlists(len(queries), n_rows + 1)
    coded = search._quantize(as_dense_rows(queries, search.frame.kind))
    search._screen(coded, search._panel_order, lists)
    assert (lists.counts == n_rows).all()
    codes = lists.codes[:, :n_rows]
    in_order = np.take_along_axis(codes, np.argsort(codes & INDEX_MASK), axis=1)
    return (in_order & ~INDEX_MASK).view(np.float64)


@numba.njit
def highest_bounds(frame, distances):
    return [highest_bound(frame, distance) for distance in distances]


def bounds_and_ceilings(rows, queries, distance):
    search = DenseSearch(rows, DISTANCES[distance])
    graph = search.query(queries, len(rows))  # brute force loses the digits of small angles
    distances = np.take_along_axis(graph.distances, np.argsort(graph.indices), axis=1)
    np.testing.assert_allclose(distances, all_distances(queries, rows, distance), atol=1e-14)
    return all_bounds(search, queries), np.array(
        [highest_bounds(search.frame, row) for row in distances]
    )


@each_distance
@pytest.mark.parametrize("name", ["gaussian", "one feature", "timestamps", "mixed rows", "words"])
def test_matches_brute_force(tile, coding, name, distance):
    queries, rows = np.split(make(name, 150), [11])
    search = DenseSearch(rows, DISTANCES[distance])
    assert_is_nearest(search.leave_one_out(3), rows, rows, distance, leave_one_out=True)
    assert_is_nearest(search.query(queries, 3), queries, rows, distance)


@each_distance
def test_bounds_are_tight(tile, coding, distance):
    queries, rows = np.split(make("gaussian", 80), [11])
    bounds, ceilings = bounds_and_ceilings(rows, np.vstack([queries, 50 * queries]), distance)
    np.testing.assert_allclose(bounds, ceilings, rtol=1e-3)


@each_distance
@pytest.mark.parametrize("name", DATA)
def test_no_bound_is_too_high(coding, name, distance):
    rows = make(name, 70)
    queries = np.vstack([rows[:9] * factor for factor in (1, 1 + 1e-5, 1.001, -1, 1e3)])
    bounds, ceilings = bounds_and_ceilings(rows, queries, distance)
    assert (bounds <= ceilings).all()


@each_distance
def test_the_largest_sums_do_not_overflow(coding, distance):
    rows = np.outer([-1, -1, 0, 1, 1], np.ones(2**16 - 1))
    bounds, ceilings = bounds_and_ceilings(rows, rows[[0, 3]], distance)
    assert (bounds <= ceilings).all()
    np.testing.assert_allclose(bounds, ceilings, rtol=0.05, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "terms"),
    [("gaussian", INTEGER_MINIMA), ("timestamps", MINIMA), ("far clusters", MINIMA)],
)
def test_minima_are_integers_only_where_one_step_suits_all_rows(name, terms, monkeypatch):
    monkeypatch.setattr(quantized, "_HAS_FAST_INTEGERS", True)
    rows = make(name, 2_000)
    search = DenseSearch(rows, DISTANCES["manhattan"])
    assert search._quantized.coding.terms == terms
    assert_is_nearest(search.query(rows[:20], 5), rows[:20], rows, "manhattan")


@pytest.mark.parametrize(
    ("triple", "features", "name"),
    [
        ("x86_64-unknown-linux-gnu", "+avx2,+avx512bw,+sse2", "avx512bw"),
        ("x86_64-pc-windows-msvc", "+avx2,-avx512bw,+sse2", "avx2"),
        ("x86_64-apple-darwin", "", "sse2"),
        ("arm64-apple-darwin", "", "neon"),
    ],
)
def test_the_tile_follows_the_processor(triple, features, name):
    assert choose_tile(triple, features) is TILES[name]


def test_the_lowest_bit():
    compiled = numba.njit(lambda bits: lowest_bit(bits))
    assert [compiled(bits) for bits in (1, 12, -(2**63))] == [0, 2, 63]
