"""The neighbour search beside scikit-learn, scikit-learn-intelex, faiss and SciPy's tree.

Every time includes building the index. Each peer is tried in several settings and its fastest
counts. Conversions to a peer's preferred input (float32, unit rows, dense) are not charged to it.

`python -m experiments.benchmark.search` prints just the graphs without AVX-512.
"""

import ctypes
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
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

from experiments.benchmark.measuring import in_turns, measure, row
from mlknn_mlflow import load_dataset
from mlknn_mlflow.neighbors import DISTANCES, NeighborIndex
from mlknn_mlflow.threads import thread_count

PILOT_QUERIES = 1_000
CHECKED_ROWS = 200
MOST_DENSE_CELLS = 10**8
MOST_TREE_FEATURES = 8

ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
ONEDAL_AVX2 = 4  # its CpuType

Search = Callable[[], np.ndarray]  # returns the neighbours' indices


class Case(NamedTuple):
    name: str
    rows: Any
    k: int = 10
    queries: Any = None  # None for leave-one-out


def cases() -> Iterator[Case]:
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    for shape in [(20_000, 128), (8_000, 384)]:
        yield Case("Gaussian", normal(shape))
        yield Case("Gaussian", normal(shape), queries=normal((2_000, shape[1])))
    yield Case("clusters", make_blobs(10_000, 32, centers=50, random_state=0)[0], k=1)
    yield Case("Gaussian", normal((3_000, 2_000)), k=100)
    for name in ["yeast", "scene"]:
        yield Case(name, load_dataset(name).X, k=100)
    yield Case("bibtex", load_dataset("bibtex").X)
    sentences = Path(os.environ.get("MLKNN_DATA_DIR", ""), "goemotions/train.csv")
    if sentences.exists():
        rows = TfidfVectorizer().fit_transform(pd.read_csv(sentences).text[:10_000])
        # An empty row has no unit length, which would mislead the peers' short cut for cosine.
        # On unsorted indices, scikit-learn 1.9 finds wrong Manhattan neighbours.
        yield Case("GoEmotions", rows[rows.getnnz(axis=1) > 0].sorted_indices())
    for n_features in [2, 8]:
        yield Case("clusters", make_blobs(200_000, n_features, centers=200, random_state=0)[0])
    yield Case("Gaussian", normal((200_000, 5)))
    yield Case("Gaussian", normal((15_000, 200)), k=15)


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


def with_scipy(rows: np.ndarray, queries: np.ndarray, k: int, p: int, leaf: int) -> np.ndarray:
    return KDTree(rows, leaf, balanced_tree=False).query(queries, k, p=p, workers=thread_count())[1]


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
        for leaf in (16, 32, 64):
            yield "SciPy", partial(with_scipy, *double, k, p, leaf)
        return
    yield "faiss", partial(with_faiss, *single, k, faiss.METRIC_L1 if p == 1 else faiss.METRIC_L2)
    if distance == "cosine":
        yield "faiss", partial(with_faiss, *single, k, faiss.METRIC_INNER_PRODUCT)


def likely_peers(case: Case, distance: str, names: Collection[str]) -> list[tuple[str, Search]]:
    """The two settings that are fastest on a share of the queries; some take minutes on all."""
    queries = case.rows if case.queries is None else case.queries
    pilot = case._replace(queries=queries[: max(PILOT_QUERIES, queries.shape[0] // 20)])
    if case.rows.shape[1] <= MOST_TREE_FEATURES:  # building a tree must not outweigh its queries
        pilot = case._replace(rows=case.rows[::5])
    seconds = [measure(search).seconds for name, search in peers(pilot, distance) if name in names]
    settings = [peer for peer in peers(case, distance) if peer[0] in names]
    return [settings[i] for i in np.argsort(seconds)[:2] if seconds[i] < 2 * min(seconds) + 0.05]


def last_distances(case: Case, distance: str, indices: np.ndarray) -> np.ndarray:
    """Return some queries' float64 distance to their last neighbour, which ties do not affect."""
    queries = (case.rows if case.queries is None else case.queries)[:CHECKED_ROWS]
    pair = queries, case.rows[indices[:CHECKED_ROWS, -1]]
    dense = (matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in pair)
    return paired_distances(*(matrix.astype(float) for matrix in dense), metric=distance)


def goal(case: Case, distance: str) -> float:
    goals = (
        (3, 10) if sparse.issparse(case.rows) else (2, 3) if case.queries is None else (1.2, 1.7)
    )
    return goals[distance == "manhattan"]


def compare(case: Case, distance: str, among: Collection[str], goal: float | None) -> str:
    names, searches = zip(*likely_peers(case, distance, among), strict=True)
    own, *others = in_turns(partial(ours, case, distance), *searches)
    name, peer = min(zip(names, others, strict=True), key=lambda pair: pair[1].seconds)
    found = [last_distances(case, distance, cost.result) for cost in (own, peer)]
    agreement = np.isclose(*found, rtol=1e-4, atol=1e-9).mean()
    work = "graph" if case.queries is None else f"{len(case.queries):,} new rows"
    shape = f"{case.rows.shape[0]:,} × {case.rows.shape[1]:,}"
    name += "" if agreement == 1 else f" (agrees on {agreement:.0%})"
    work = f"{case.name} {shape}, {work}, k = {case.k}, {distance}"
    return row(work, own, name, peer, goal)


def hold_onedal_to_avx2() -> None:
    """intelex has no switch for this, but its library does, until the first computation."""
    loaded = Path("/proc/self/maps").read_text().split()
    library = ctypes.CDLL(next(path for path in loaded if "libonedal_core" in path))
    environment = "_ZN4daal8services10interface111Environment"
    instance = library[f"{environment}11getInstanceEv"]
    instance.restype = ctypes.c_void_p
    library[f"{environment}8setCpuIdEi"](ctypes.c_void_p(instance()), ONEDAL_AVX2)
    if library[f"{environment}8getCpuIdEi"](ctypes.c_void_p(instance()), 0) != ONEDAL_AVX2:
        raise RuntimeError("intelex could not be held to AVX2.")


def avx2_rows() -> Iterator[str]:
    """In a process of its own, since the libraries choose their instructions once."""
    if any(os.environ.get(name) != value for name, value in ONLY_AVX2.items()):
        command = [sys.executable, "-m", "experiments.benchmark.search"]
        printed = subprocess.check_output(command, env=os.environ | ONLY_AVX2, text=True)
        yield from printed.splitlines()
        return
    hold_onedal_to_avx2()
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    for shape, k in [((15_000, 200), 15), ((20_000, 128), 10)]:
        case = Case("AVX2 only: Gaussian", normal(shape), k)
        for distance, wanted in [("euclidean", 2.5), ("manhattan", 4)]:
            ours(case._replace(rows=case.rows[:200]), distance)  # compiles
            yield compare(case, distance, ("intelex",), wanted)


def rows() -> Iterator[str]:
    if platform.machine() == "x86_64":
        yield from avx2_rows()
    faiss.omp_set_num_threads(thread_count())
    for case in cases():
        for distance in DISTANCES:
            ours(case._replace(rows=case.rows[:200]), distance)  # compiles
            if case.rows.shape[1] > MOST_TREE_FEATURES:
                among = ("scikit-learn", "intelex", "faiss")
                yield compare(case, distance, among, goal(case, distance))
                continue
            yield compare(case, distance, ("scikit-learn", "SciPy"), goal=1)
            if distance != "manhattan":  # for which it has no tree of its own
                yield compare(case, distance, ("intelex",), goal=None)


if __name__ == "__main__":
    print(*avx2_rows(), sep="\n")
