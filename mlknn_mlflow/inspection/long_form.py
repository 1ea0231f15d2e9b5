"""Tables in long form, which have one row for each item and tag, as a database join gives."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.labels import Labels, as_label_matrix
from mlknn_mlflow.schema.matching import is_named_like_id
from mlknn_mlflow.schema.table import Table

# A table is in long form if at least a twentieth of its rows repeat an item, one column nearly
# identifies the items, and nearly every repeat brings another tag.
_MOST_ITEMS_PER_ROW, _NEARLY_ALL = 0.95, 0.9


def find_items(table: Table, labels: Labels, columns: list[str]) -> np.ndarray | None:
    """Return the item of each row if the table is in long form, and otherwise None.

    Ordinary duplicate rows also repeat their tag. In long form, the rows of an item never do.
    """
    if table.matrix is not None or not labels.are_tags or labels.matrix.sum(axis=1).max() > 1:
        return None
    items, most_values = number_items(table, columns)
    count = items.max() + 1
    if count > _MOST_ITEMS_PER_ROW * len(table) or most_values < _NEARLY_ALL * count:
        return None
    pairs = len(np.unique(items * len(labels.names) + labels.matrix @ np.arange(len(labels.names))))
    return items if pairs - count >= _NEARLY_ALL * (len(table) - count) else None


def number_items(table: Table, columns: Iterable[str]) -> tuple[np.ndarray, int]:
    """Give equal rows the same number. Also return the most distinct values of any column."""
    items, most_values = np.zeros(len(table), dtype=np.int64), 0
    for name in columns:
        values = table.column(name)
        codes, distinct = pd.factorize(
            as_text(values) if values.dtype == object else values, use_na_sentinel=False
        )
        if len(distinct) == len(table) and is_named_like_id(name):
            continue  # This column only numbers the rows of the join.
        most_values = max(most_values, len(distinct))
        items = pd.factorize(items * len(distinct) + codes)[0]
        if items.max() + 1 == len(table):
            break
    return items, most_values


def merged(table: Table, labels: Labels, items: np.ndarray) -> tuple[Table, Labels, np.ndarray]:
    """Keep each item's first row with all the item's tags, and return those rows' positions."""
    first = np.unique(items, return_index=True)[1]
    members = sparse.csr_array((np.ones(len(items)), (items, np.arange(len(items)))))
    matrix = as_label_matrix(members @ labels.matrix)
    labels = Labels.of_tags(
        labels.names, matrix, columns=labels.columns, separator=labels.separator
    )
    return table.with_rows(np.isin(np.arange(len(table)), first)), labels, first
