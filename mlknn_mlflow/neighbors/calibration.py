"""Learn an approximate index, and set its effort by comparing with the exact search on a sample."""

import math
from typing import NamedTuple

import numpy as np

from mlknn_mlflow.neighbors.approximate import ApproximateSearch, Partition, faiss_threads
from mlknn_mlflow.neighbors.dense import DenseSearch
from mlknn_mlflow.neighbors.graph import Graph, without_own
from mlknn_mlflow.neighbors.sketch import Frame, in_frame
from mlknn_mlflow.threads import thread_count

_RECALL_DEPTH = 10
_WANTED_RECALL = 0.97
_WANTED_IN_CELLS = 0.98  # the rest is what a shortlist may lose
_SAMPLE_ROWS = 1_000
_TRAINING_ROWS_PER_CELL = 50
_SURPLUSES = (10, 20, 40, 80, 160, 320, 640, 1280)
_MOST_VISITED_UNCODED = 0.05  # beyond this share of the cells, the exact search is faster


def learn_approximation(exact: DenseSearch) -> ApproximateSearch | None:
    """Give the quickest index that finds nearly all neighbours, or None if none would pay."""
    rows, frame = exact.rows, exact.frame
    shuffled = np.random.default_rng(0).permutation(len(rows.sizes))
    tuning, checking = (_Sample.of(exact, own) for own in np.split(shuffled[: 2 * _SAMPLE_ROWS], 2))
    n_cells = round(2 * math.sqrt(len(shuffled)))
    points = in_frame(frame, *rows.take(shuffled[-n_cells * _TRAINING_ROWS_PER_CELL :]))
    search = ApproximateSearch(rows, frame.kind, _train(frame, points, n_cells))
    search.cells = search.cells._replace(probes=_probes_needed(search, tuning))
    if not _lengthen_shortlists(search, tuning):
        # Four bits are too few, as for tight clusters or features on different scales.
        if search.cells.probes > _MOST_VISITED_UNCODED * n_cells:
            return None
        search = ApproximateSearch(rows, frame.kind, search.cells._replace(levels=None))
        if not _lengthen_shortlists(search, tuning):
            return None
    search.cells = search.cells._replace(recall=checking.recall(search))
    return search


class _Sample(NamedTuple):
    """Some of the rows, with their true neighbours."""

    own: np.ndarray
    truth: Graph

    @classmethod
    def of(cls, exact: DenseSearch, own: np.ndarray) -> _Sample:
        return cls(own, without_own(exact.query(exact.own_rows(own), _RECALL_DEPTH + 1), own))

    def recall(self, search: ApproximateSearch) -> float:
        """By distance, since of equally near rows one is as good as another."""
        found = without_own(search.query(search.own_rows(self.own), _RECALL_DEPTH + 1), self.own)
        return float(np.mean(found.distances <= self.truth.distances[:, -1:]))


def _train(frame: Frame, points: np.ndarray, n_cells: int) -> Partition:
    n_features = points.shape[1]
    with faiss_threads(thread_count()) as faiss:
        means = faiss.Kmeans(n_features, n_cells, niter=10, seed=0, min_points_per_centroid=1)
        means.train(points)
        coder = faiss.ProductQuantizer(n_features, n_features, 4)
        coder.train(points)
        levels = faiss.vector_to_array(coder.centroids).reshape(n_features, 16)
    return Partition(frame.centre, frame.scale, means.centroids, levels)


def _probes_needed(search: ApproximateSearch, sample: _Sample) -> int:
    by_nearness = search.nearest_cells(search.own_rows(sample.own), len(search.cells.centres))
    homes = search.nearest_cells(search.own_rows(sample.truth.indices.ravel()), 1)
    ranks = np.take_along_axis(by_nearness.argsort(axis=1), homes.reshape(len(sample.own), -1), 1)
    return 1 + int(np.quantile(ranks, _WANTED_IN_CELLS, method="higher"))


def _lengthen_shortlists(search: ApproximateSearch, sample: _Sample) -> bool:
    """Return whether some length reaches the wanted recall."""
    for surplus in _SURPLUSES:
        search.cells = search.cells._replace(surplus=surplus)
        if sample.recall(search) >= _WANTED_RECALL:
            return True
    return False
