"""Tables with one row for each item and tag, as a database join gives them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.labels import Labels
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.id_names import is_named_like_id
from mlknn_mlflow.schema.tags import as_labels


def find_items(table: Table, labels: Labels, columns: list[str]) -> np.ndarray | None:
    """Each row's item, if the table is in long form.

    Copies, and rows that repeat by nature, also repeat their tag. In long form they never do.
    """
    if table.matrix is not None or not labels.are_tags or labels.matrix.sum(axis=1).max() > 1:
        return None
    items, most_values = number_items(table, columns)
    count = items.max() + 1
    if count > 0.95 * len(table) or most_values < 0.9 * count:
        return None
    pairs = len(np.unique(items * len(labels.names) + labels.matrix @ np.arange(len(labels.names))))
    return items if pairs - count >= 0.9 * (len(table) - count) else None


def number_items(table: Table, columns: Iterable[str]) -> tuple[np.ndarray, int]:
    """Number equal rows alike. Also give the most different values that one column has."""
    items, most_values = np.zeros(len(table), dtype=np.int64), 0
    for name in columns:
        values = table.written(name)
        codes, distinct = pd.factorize(
            as_text(values) if values.dtype == object else values, use_na_sentinel=False
        )
        if len(distinct) == len(table) and is_named_like_id(name):
            continue  # it numbers the rows of the join
        most_values = max(most_values, len(distinct))
        items = pd.factorize(items * len(distinct) + codes)[0]
        if items.max() + 1 == len(table):
            break
    return items, most_values


def merged(table: Table, labels: Labels, items: np.ndarray) -> tuple[Table, Labels, np.ndarray]:
    """Each item's first row, with the tags of all its rows; and where those first rows were."""
    first = np.unique(items, return_index=True)[1]
    members = sparse.csr_array((np.ones(len(items)), (items, np.arange(len(items)))))
    labels = replace(labels, matrix=as_labels(members @ labels.matrix))
    return table.with_rows(np.isin(np.arange(len(table)), first)), labels, first
