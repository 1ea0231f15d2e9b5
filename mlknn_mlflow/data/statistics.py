"""The figures that describe a multi-label data set."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.dataset import Dataset, Features
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.rows import convert_rows
from mlknn_mlflow.schema.tags import label_set_codes

# With fewer rows than this, some of the default five folds cannot test the label.
RARE_BELOW = 5


def describe(dataset: Dataset) -> dict[str, Any]:
    """Figures over the training and test rows together, as plain JSON values.

    `cardinality` is the mean number of labels on a row and `density` that over the number of
    labels. A label's imbalance is the commonest label's count over its own.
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
        "missing_values": _gaps(dataset.X) + _gaps(dataset.X_test),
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


def _gaps(X: Features) -> int:
    cells = sparse.csr_matrix(X).data if sparse.issparse(X) else X
    return int(np.asarray(pd.isna(cells)).sum())
