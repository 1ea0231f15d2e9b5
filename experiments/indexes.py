"""Which approximate index to build on: seconds for all rows' neighbours at a recall of 0.95.

python -m experiments.indexes [EMBEDDINGS.npy]

Each index tries ever more effort on 2,000 queries, with a shortlist of 30 that counts as re-ranked
for free. Its time is for building, and for querying every row at the first effort that suffices.
"""

import sys
from functools import partial

import faiss
import hnswlib
import numpy as np
import usearch.index

from experiments.scratch import dense_table, timed
from mlknn_mlflow.neighbors import NeighborIndex

QUERIES, SHORTLIST = 2_000, 30
EFFORTS = [2**power for power in range(1, 12)]


def faiss_index(recipe, rows):
    index = faiss.index_factory(rows.shape[1], recipe)
    index.train(rows[:50_000])
    index.add(rows)

    def search(queries, effort):
        knob = "nprobe" if "IVF" in recipe else "efSearch"
        faiss.ParameterSpace().set_index_parameter(index, knob, effort)
        return index.search(queries, SHORTLIST)[1]

    return search


def hnswlib_index(rows):
    index = hnswlib.Index("l2", rows.shape[1])
    index.init_index(len(rows), ef_construction=100)
    index.add_items(rows)

    def search(queries, effort):
        index.set_ef(effort)
        return index.knn_query(queries, SHORTLIST)[0]

    return search


def usearch_index(rows):
    index = usearch.index.Index(ndim=rows.shape[1], metric="l2sq")
    index.add(None, rows)

    def search(queries, effort):
        index.expansion_search = effort
        return index.search(queries, SHORTLIST).keys

    return search


def candidates(n_rows, width):
    cells = f"IVF{round(2 * n_rows**0.5)}"
    recipes = {
        "faiss IVF, 4 bits a feature, fast scan": f"{cells},PQ{width}x4fs",
        "faiss IVF, 8 bits a feature": f"{cells},SQ8",
        "faiss IVF, float32": f"{cells},Flat",
        "faiss HNSW": "HNSW16",
    }
    builders = {name: partial(faiss_index, recipe) for name, recipe in recipes.items()}
    return builders | {"hnswlib": hnswlib_index, "usearch": usearch_index}


def compare(name, rows):
    graph, seconds = timed(lambda: NeighborIndex(rows, "euclidean").leave_one_out(10))
    print(f"{name}, {len(rows):,} × {rows.shape[1]}: the exact graph takes {seconds:.1f} s")
    for title, build in candidates(*rows.shape).items():
        search, building = timed(build, rows)
        for effort in EFFORTS:
            found, seconds = timed(search, rows[:QUERIES], effort)
            recall = (graph.indices[:QUERIES, :, None] == found[:, None, :]).any(axis=2).mean()
            if recall >= 0.95:
                break
        total = building + seconds * len(rows) / QUERIES
        print(f"  {title}: {total:.1f} s at recall {recall:.3f}", flush=True)


if __name__ == "__main__":
    for title, spread in (("separate clusters", 1.0), ("overlapping clusters", 0.5)):
        compare(title, dense_table(200_000, spread)[0].astype(np.float32))
    for path in sys.argv[1:]:
        compare(path, np.load(path))
