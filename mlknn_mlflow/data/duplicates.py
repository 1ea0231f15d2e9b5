"""Find duplicate and nearly duplicate rows.

They make every score too high if they fall on both sides of a split.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mlknn_mlflow.neighbors import NeighborIndex
from mlknn_mlflow.neighbors.near_copies import DEPTH, count_near_copies
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.identity import all_differ
from mlknn_mlflow.schema.rows import Matrix, Rows, sample_positions

Links = tuple[np.ndarray, np.ndarray]
"""Pairs of rows that must stay on the same side of a split."""

_SAMPLE_ROWS, _SAMPLE_QUERIES, _SAMPLE_CATEGORIES = 20_000, 1_000, 200
_LEAST_SHARE = 0.05  # If a smaller share of the rows are near-duplicates, the scores hardly change.
_NO_LINKS = np.arange(0), np.arange(0)


def equal_links(hashes: np.ndarray, eligible: np.ndarray) -> Links:
    rows = np.flatnonzero(eligible)
    if all_differ(hashes[rows]):
        return _NO_LINKS
    codes = pd.factorize(hashes[rows])[0]
    return rows, rows[np.unique(codes, return_index=True)[1][codes]]


def picture_links(rows: Rows, schema: Schema) -> list[Links]:
    """Link the rows that show the same picture, unless it is a placeholder that many rows have."""
    links = []
    for column, values in zip(schema.other_features, rows.others, strict=True):
        if column.kind == "image":
            codes = pd.factorize(values)[0] + 1  # A missing picture gets 0.
            links.append(equal_links(codes, (codes > 0) & (np.bincount(codes)[codes] <= DEPTH)))
    return links


def near_links(X: Rows, labels: sparse.csr_array, schema: Schema, rows: np.ndarray) -> Links:
    """Link the near-duplicates among the given rows, which contain no exact duplicates.

    A sample is searched first, and all rows only if the sample has near-duplicates.
    """
    if len(rows) < 2 * DEPTH or all(column.kind == "date" for column in schema.features):
        return _NO_LINKS
    sample = rows[sample_positions(len(rows), _SAMPLE_ROWS)]
    screened, screened_schema = _with_fewer_categories(X, schema)
    index, usable = _index(screened, screened_schema, sample)
    depth = min(DEPTH, len(usable) // 4)
    if not depth:
        return _NO_LINKS
    asked = np.linspace(0, len(usable) - 1, min(_SAMPLE_QUERIES, len(usable))).astype(int)
    if (count_near_copies(index.leave_one_out(depth, asked).distances) > 0).mean() < _LEAST_SHARE:
        return _NO_LINKS
    if len(sample) < len(rows) or screened is not X:
        index, usable = _index(X, schema, rows)
    graph = index.leave_one_out(depth)
    asking, ranks = np.nonzero(np.arange(depth) < count_near_copies(graph.distances)[:, None])
    links = usable[asking], usable[graph.indices[asking, ranks]]
    is_class = _is_a_class(components(labels.shape[0], links), labels)
    return links[0][~is_class[links[0]]], links[1][~is_class[links[0]]]


def _with_fewer_categories(X: Rows, schema: Schema) -> tuple[Rows, Schema]:
    """Sample the category columns of a wide table. Near-duplicates stay near in such a sample."""
    columns = [column for column in schema.features if column.storage == "categories"]
    if len(columns) <= _SAMPLE_CATEGORIES:
        return X, schema
    kept = sample_positions(len(columns), _SAMPLE_CATEGORIES)
    dropped = {column.name for column in columns} - {columns[at].name for at in kept}
    features = tuple(column for column in schema.features if column.name not in dropped)
    rows = Rows(X.numbers, X.categories.select(kept), X.others)
    return rows, replace(schema, features=features)


def _index(X: Rows, schema: Schema, rows: np.ndarray) -> tuple[NeighborIndex, np.ndarray]:
    """Build a neighbour index, and return it with the rows that it holds.

    Texts that consist only of rare words are left out, because they would all look alike.
    """
    # This import is late because scikit-learn is slow to import.
    from mlknn_mlflow.features.encoding import Encoder
    from mlknn_mlflow.features.space import Space

    # Words are enough to recognise copied text.
    features = (
        replace(each, encoder=()) if each.kind == "text" else each for each in schema.features
    )
    schema = replace(schema, features=tuple(features))
    encoded = Encoder.fit(X.take(rows), schema, dates="none")[1]
    points: Matrix = Space.fit(encoded, None, "standard", "none")[1]
    is_usable = np.asarray((points != 0).sum(axis=1)).ravel() > 0
    is_usable[0] = True  # An index needs at least one row.
    return NeighborIndex(points[is_usable], "euclidean"), rows[is_usable]


def _is_a_class(groups: np.ndarray, labels: sparse.csr_array) -> np.ndarray:
    """Tell which clusters hold most of a label's rows. These are classes and not duplicates."""
    members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    counts = (members @ labels).tocoo()
    holds_most = counts.data > np.maximum(labels.sum(axis=0)[counts.col] / 2, 2)
    return np.isin(groups, counts.row[holds_most])


def components(n_rows: int, *links: Links) -> np.ndarray:
    """Return the connected component of each row, numbered from 0."""
    pairs = tuple(map(np.concatenate, zip(_NO_LINKS, *links, strict=True)))
    if not len(pairs[0]):
        return np.arange(n_rows)
    graph = sparse.coo_array((np.ones(len(pairs[0])), pairs), shape=(n_rows, n_rows))
    return connected_components(graph, directed=False)[1]
