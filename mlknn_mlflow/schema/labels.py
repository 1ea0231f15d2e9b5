"""The labels of some rows, in the one form that they have from the file to the model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow import limits


@dataclass(frozen=True, eq=False)
class Labels:
    """Which labels each row has. Nothing here is a dense matrix of rows × labels."""

    names: list[str]
    matrix: sparse.csr_array
    """It holds 1 where a row is known to have a label."""
    unknown: sparse.csr_array | None = None
    """It holds 1 where nobody has said whether the row has the label. None means no such cell."""
    exclusive_groups: tuple[tuple[int, ...], ...] = ()
    """Each group lists labels of which every row has exactly one."""
    columns: tuple[str, ...] = ()
    """The columns of the table from which the labels were read."""
    are_tags: bool = False
    """Whether the cells name the labels. Otherwise each label has a 0/1 column."""
    separator: str | None = None
    """The separator between the tags in a cell."""

    def __post_init__(self) -> None:
        limits.require_count(len(self.names), limits.MAX_LABELS, "labels")

    @classmethod
    def of_tags(cls, names: list[str], matrix: sparse.csr_array, **source: Any) -> Self:
        """Build labels from a matrix of tags.

        Tags are classes if every row has exactly one of them.
        """
        are_classes = bool((np.diff(matrix.indptr) == 1).all())
        groups = (tuple(range(len(names))),) if are_classes else ()
        return cls(names, matrix, exclusive_groups=groups, are_tags=True, **source)

    @property
    def multiclass(self) -> bool:
        return any(len(group) == len(self.names) for group in self.exclusive_groups)


def as_label_matrix(Y: Any) -> sparse.csr_array:
    """Convert a 0/1 matrix to the sparse form that labels have everywhere in this package."""
    if sparse.issparse(Y):
        return sparse.csr_array(sparse.csr_array(Y) != 0, dtype=np.int8).sorted_indices()
    n_rows, n_labels = np.shape(Y)
    # This is several times faster than SciPy's conversion.
    cells = np.flatnonzero(np.asarray(Y) != 0)
    starts = np.searchsorted(cells, np.arange(n_rows + 1) * n_labels)
    parts = (
        np.ones(len(cells), np.int8),
        (cells % max(n_labels, 1)).astype(np.int32),
        starts.astype(np.int32),
    )
    return sparse.csr_array(parts, shape=(n_rows, n_labels))


def label_set_codes(labels: sparse.sparray) -> np.ndarray:
    """Number the distinct label sets from 0, and return the number of each row's set."""
    marks = np.random.default_rng(0).integers(2**64, size=labels.shape[1], dtype=np.uint64)
    return pd.factorize(labels.astype(np.uint64) @ marks)[0]
