"""Training and test rows with their schema, and the figures that describe them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.labels import label_set_codes
from mlknn_mlflow.schema.rows import Rows, take_rows
from mlknn_mlflow.wording import counted

if TYPE_CHECKING:
    from mlknn_mlflow.schema.identity import Identity

type Features = Any
"""An array, a CSR matrix or a DataFrame; or `Rows`, while a Dataset is being loaded."""
# A block of so many rows stays in the processor's cache.
_BLOCK_ROWS = 1024

# With fewer rows than this, some of the default five folds cannot test the label.
RARE_BELOW = 5


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A labelled table, split into training and test rows.

    Attributes
    ----------
    X, X_test
        A float64 array where all features are numbers or booleans (NaN if missing), a CSR matrix
        for sparse data, and otherwise a DataFrame of converted columns.
    labels, test_labels : CSR arrays of shape (n_rows, n_labels)
        1 where a row has a label; one-hot for multi-class data.
    Y, Y_test : ndarrays
        The same, made dense when first asked for.
    """

    name: str
    source: str
    X: Features
    labels: sparse.csr_array
    X_test: Features
    test_labels: sparse.csr_array
    schema: Schema
    groups: np.ndarray | None = None
    """The group of each training row, from the user or from duplicates. A group is never split."""
    times: np.ndarray | None = None
    """The time of each training row, if validation goes forward in time."""
    ids: pd.Series | None = None
    """Each training row's value in the id column, or else its position in the table."""
    positions: np.ndarray | None = None
    """The position of each training row in the table. Empty rows are counted too."""
    notes: tuple[str, ...] = ()
    """Sentences that say how the columns were read, what was left out, and how the rows were split.
    """
    column_notes: tuple[str, ...] = ()
    """The notes without those on the split."""
    possible_leaks: tuple[str, ...] = ()
    """The features that were kept although they may leak the labels."""
    others: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The training rows' cells in the columns that are neither features nor labels."""
    test_others: pd.DataFrame = field(default_factory=pd.DataFrame)
    test_groups: np.ndarray | None = None
    is_test: np.ndarray | None = None
    """For each row of the table, whether it was held out as a test row."""
    identity: Identity | None = None
    """The hashes that identify the training rows."""
    options: dict[str, Any] = field(default_factory=dict)
    """The options of `load_dataset` whose values are text or numbers."""

    @cached_property
    def Y(self) -> np.ndarray:
        return self.labels.toarray()

    @cached_property
    def Y_test(self) -> np.ndarray:
        return self.test_labels.toarray()

    @property
    def all_labels(self) -> sparse.csr_array:
        """Return the labels of the training rows, followed by those of the test rows."""
        return sparse.vstack([self.labels, self.test_labels], format="csr")

    @property
    def n_rows(self) -> int:
        return self.labels.shape[0]

    @property
    def n_test_rows(self) -> int:
        return self.test_labels.shape[0]

    @property
    def n_table_rows(self) -> int:
        """The training rows and those held out of the same table, but none of a test file."""
        return self.n_rows if self.is_test is None else len(self.is_test)

    @property
    def n_labels(self) -> int:
        return self.labels.shape[1]

    @property
    def feature_names(self) -> list[str]:
        return self.schema.feature_names

    @property
    def label_names(self) -> list[str]:
        return list(self.schema.label_names)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}: {self.n_rows:,} training and {self.n_test_rows:,} test rows, "
            f"{counted(self.X.shape[1], 'feature')}, {counted(self.n_labels, 'label')})"
        )


def keep_rows(X: Features, indices: np.ndarray) -> Features:
    """Select rows by sorted indices. An array is overwritten, so that no second copy is needed."""
    if isinstance(X, Rows) and isinstance(X.numbers, np.ndarray):
        others = replace(X, numbers=X.numbers[:, :0]).take(indices)
        return replace(others, numbers=keep_rows(X.numbers, indices))
    if not isinstance(X, np.ndarray):
        return take_rows(X, indices)
    kept = X[: len(indices)]
    for start in range(0, len(indices), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        kept[block] = X.take(indices[block], axis=0)
    return kept


def stack_rows(top: Features, bottom: Features) -> Features:
    if isinstance(top, pd.DataFrame):
        categories = dict.fromkeys(top.select_dtypes("category"), "category")
        return pd.concat([top, bottom], ignore_index=True).astype(categories)
    if sparse.issparse(top):
        return sparse.vstack([top, bottom], format="csr")
    return np.vstack([top, bottom])


def describe(dataset: Dataset) -> dict[str, Any]:
    """Summarise the training and test rows together, as plain JSON values.

    `cardinality` is the mean number of labels of a row, and `density` is the cardinality divided by
    the number of labels. A label's imbalance is the count of the most common label divided by the
    count of this label.
    """
    labels = dataset.all_labels
    n_rows = labels.shape[0]
    counts = dict(zip(dataset.label_names, labels.sum(axis=0).tolist(), strict=True))
    imbalance = max(counts.values()) / np.array([count for count in counts.values() if count])
    cardinality = sum(counts.values()) / n_rows
    parts = (convert_rows(X, dataset.schema) for X in (dataset.X, dataset.X_test))
    contents = [Identity.of(rows, dataset.schema).content for rows in parts]
    return {
        "name": dataset.name,
        "rows": n_rows,
        "features": len(dataset.schema.features),
        "feature_kinds": dict(Counter(column.kind for column in dataset.schema.features)),
        "missing_values": _missing_counts(dataset.X) + _missing_counts(dataset.X_test),
        "labels": len(counts),
        "multiclass": dataset.schema.multiclass,
        "cardinality": cardinality,
        "density": cardinality / len(counts),
        "distinct_label_sets": int(label_set_codes(labels).max() + 1),
        "mean_imbalance": float(imbalance.mean()),
        "max_imbalance": float(imbalance.max()),
        "unlabelled_rows": int((np.diff(labels.indptr) == 0).sum()),
        "duplicate_rows": n_rows - len(pd.unique(np.concatenate(contents))),
        "label_counts": counts,
        "rare_labels": [name for name, count in counts.items() if count < RARE_BELOW],
        "notes": list(dataset.notes),
    }


def _missing_counts(X: Features) -> int:
    cells = sparse.csr_matrix(X).data if sparse.issparse(X) else X
    return int(np.asarray(pd.isna(cells)).sum())
