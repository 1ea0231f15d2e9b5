"""Time the neighbour search beside scikit-learn, scikit-learn-intelex, faiss and SciPy's tree.

    python experiments/neighbor_search.py [--only TEXT] [--sentences CSV]

All get the same rows and threads (set OMP_NUM_THREADS), and every time includes building the
index. Each peer is tried in several settings and its fastest counts. Conversions to a peer's
preferred input (float32, unit rows, dense) are not charged to it.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import faiss
import numpy as np
import pandas as pd
import sklearn.neighbors
import sklearnex.neighbors
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import paired_distances
from sklearn.preprocessing import normalize

from mlknn_mlflow import load_dataset
from mlknn_mlflow.neighbors import DISTANCES, NeighborIndex
from mlknn_mlflow.neighbors.threads import thread_count

REPEATS = 3
TURNS = 2
CHECKED_ROWS = 200
MOST_DENSE_CELLS = 10**8
MOST_TREE_FEATURES = 8

Search = Callable[[], np.ndarray]  # returns the neighbours' indices


class Case(NamedTuple):
    name: str
    rows: Any
    k: int = 10
    queries: Any = None  # None for leave-one-out


def cases(sentences: str | None) -> Iterator[Case]:
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    for shape in [(20_000, 128), (8_000, 384)]:
        yield Case("Gaussian", normal(shape))
        yield Case("Gaussian", normal(shape), queries=normal((2_000, shape[1])))
    yield Case("clusters", make_blobs(10_000, 32, centers=50, random_state=0)[0], k=1)
    yield Case("wide Gaussian", normal((3_000, 2_000)), k=101)
    for name in ["yeast", "scene", "enron"]:
        yield Case(name, load_dataset(name).X, k=101)
    yield Case("bibtex", load_dataset("bibtex").X)
    if sentences:
        rows = TfidfVectorizer().fit_transform(pd.read_csv(sentences).text[:20_000])
        # On unsorted indices, scikit-learn 1.9 finds wrong Manhattan neighbours.
        yield Case("tf-idf", rows.sorted_indices())
    for n_features in [2, 4]:
        yield Case("few features", normal((200_000, n_features)))


def ours(case: Case, distance: str) -> np.ndarray:
    index = NeighborIndex(case.rows, distance)
    if case.queries is None:
        return index.leave_one_out(case.k).indices
    return index.query(case.queries, case.k).indices


def with_scikit(module: Any, rows: Any, queries: Any, k: int, **settings: Any) -> np.ndarray:
    model = module.NearestNeighbors(n_neighbors=k, n_jobs=thread_count(), **settings)
    return model.fit(rows).kneighbors(queries)[1]


def with_faiss(rows: np.ndarray, queries: np.ndarray, k: int, metric: int) -> np.ndarray:
    index = faiss.IndexFlat(rows.shape[1], metric)
    index.add(rows)
    return index.search(queries, k)[1]


def with_scipy(rows: np.ndarray, queries: np.ndarray, k: int, p: int) -> np.ndarray:
    return KDTree(rows, balanced_tree=False).query(queries, k, p=p, workers=thread_count())[1]


def peers(case: Case, distance: str) -> Iterator[tuple[str, Search]]:
    """Yield every peer in every setting. For leave-one-out they find the row itself as well."""
    pair = [case.rows, case.rows if case.queries is None else case.queries]
    k = case.k + (case.queries is None)
    if distance == "cosine":  # Euclidean distance between unit rows is their fast path
        pair = [normalize(matrix) for matrix in pair]
    if sparse.issparse(case.rows):
        for dtype in [np.float32, np.float64]:
            search = partial(with_scikit, sklearn.neighbors, *(m.astype(dtype) for m in pair), k)
            for metric in {distance, distance.replace("cosine", "euclidean")}:
                yield "scikit-learn", partial(search, metric=metric)
        if np.prod(case.rows.shape) > MOST_DENSE_CELLS:
            return
        pair = [matrix.toarray() for matrix in pair]
    yield from dense_peers(pair, k, distance)


def dense_peers(pair: list[np.ndarray], k: int, distance: str) -> Iterator[tuple[str, Search]]:
    p = 1 if distance == "manhattan" else 2
    single, double = ([np.ascontiguousarray(m, dtype) for m in pair] for dtype in ("f4", "f8"))
    use_trees = pair[0].shape[1] <= MOST_TREE_FEATURES
    settings = {"p": p, "algorithm": "kd_tree" if use_trees else "brute"}
    for name, module in [("scikit-learn", sklearn.neighbors), ("intelex", sklearnex.neighbors)]:
        for inputs in [single, double]:
            yield name, partial(with_scikit, module, *inputs, k, **settings)
    if use_trees:
        yield "SciPy", partial(with_scipy, *double, k, p)
        return
    yield "faiss", partial(with_faiss, *single, k, faiss.METRIC_L1 if p == 1 else faiss.METRIC_L2)
    if distance == "cosine":
        yield "faiss", partial(with_faiss, *single, k, faiss.METRIC_INNER_PRODUCT)


def seconds_for(search: Search) -> float:
    start = time.perf_counter()
    search()
    return time.perf_counter() - start


def best_time(search: Search, to_beat: float = np.inf) -> float:
    """Return the best of a few runs, giving up on a setting that is plainly too slow."""
    time.sleep(0.1)  # lets the idle threads of the previous library stop spinning
    times = [seconds_for(search)]
    while len(times) < REPEATS and sum(times) < 1 and min(times) < 2 * to_beat + 0.2:
        times.append(seconds_for(search))
    return min(times)


def fastest_peer(case: Case, distance: str) -> tuple[float, str, Search]:
    results: list[tuple[float, str, Search]] = []
    for name, search in peers(case, distance):
        to_beat = min((result[0] for result in results), default=np.inf)
        results.append((best_time(search, to_beat), name, search))
    return min(results, key=lambda result: result[0])


def last_distances(case: Case, distance: str, indices: np.ndarray) -> np.ndarray:
    """Return some queries' float64 distance to their last neighbour, which ties do not affect."""
    queries = (case.rows if case.queries is None else case.queries)[:CHECKED_ROWS]
    pair = queries, case.rows[indices[:CHECKED_ROWS, -1]]
    dense = (matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in pair)
    return paired_distances(*(matrix.astype(float) for matrix in dense), metric=distance)


def compare(case: Case, distance: str) -> list[str]:
    our_search, our_seconds = partial(ours, case, distance), np.inf
    seconds, name, search = fastest_peer(case, distance)
    found = [last_distances(case, distance, each()) for each in (our_search, search)]
    for _ in range(TURNS):  # taking turns spreads any other load over both
        our_seconds = min(our_seconds, best_time(our_search))
        seconds = min(seconds, best_time(search))
    return [
        f"{case.name}, {case.rows.shape[0]:,} × {case.rows.shape[1]:,}",
        "leave-one-out" if case.queries is None else f"{len(case.queries):,} new rows",
        str(case.k),
        distance,
        f"{our_seconds * 1000:,.1f}",
        f"{seconds * 1000:,.1f} ({name})",
        f"{seconds / our_seconds:.1f}×",
        f"{np.isclose(*found, rtol=1e-5, atol=1e-12).mean():.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the cases whose name starts with this")
    parser.add_argument("--sentences", help="a CSV file with a column named text")
    arguments = parser.parse_args()
    faiss.omp_set_num_threads(thread_count())
    print(f"Threads: {thread_count()}\n")
    print("| rows | work | k | distance | ours, ms | best peer, ms | speed-up | agree |")
    print("|---|---|--:|---|--:|--:|--:|--:|")
    for case in cases(arguments.sentences):
        if case.name.startswith(arguments.only):
            for distance in DISTANCES:
                print("|", " | ".join(compare(case, distance)), "|", flush=True)


if __name__ == "__main__":
    main()
