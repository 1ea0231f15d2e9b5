"""The slow, obvious float64 search that the fast one must match."""

import numpy as np
from scipy import sparse


def all_distances(queries, rows, distance):
    queries, rows = _dense(queries), _dense(rows)
    return np.array([_distances(query, rows, distance) for query in queries]).reshape(-1, len(rows))


def assert_is_nearest(graph, queries, rows, distance, *, leave_one_out=False):
    """Check a graph, letting distances that are equal up to rounding come in either order."""
    expected = all_distances(queries, rows, distance)
    if leave_one_out:
        np.fill_diagonal(expected, np.inf)
    k = graph.indices.shape[1]
    tolerance = {"rtol": 1e-12, "atol": 1e-14 if distance == "cosine" else 0}
    np.testing.assert_allclose(graph.distances, np.sort(expected)[:, :k], **tolerance)
    listed = np.take_along_axis(expected, graph.indices, axis=1)
    np.testing.assert_allclose(graph.distances, listed, **tolerance)
    farther, later = np.diff(graph.distances), np.diff(graph.indices)
    assert np.all((farther > 0) | ((farther == 0) & (later > 0)))


def _dense(matrix):
    return np.array(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=np.float64)


def _distances(query, rows, distance):
    if distance == "euclidean":
        return np.sqrt(((rows - query) ** 2).sum(axis=1))
    if distance == "manhattan":
        return np.abs(rows - query).sum(axis=1)
    lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(query)
    return 1 - np.divide(rows @ query, lengths, out=np.zeros(len(rows)), where=lengths > 0)
