"""All rows of a labelled table, in the form that any earlier model takes them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.data.dataset import Features, stack_rows
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.identity import key_hashes
from mlknn_mlflow.schema.labels import as_label_matrix
from mlknn_mlflow.schema.matching import Header


class TableRows(NamedTuple):
    """All rows of a table, of which the `candidates` may count."""

    X: Features
    labels: sparse.csr_array
    label_names: list[str]
    schema: Schema
    """Of the columns of `X`."""
    others: pd.DataFrame
    candidates: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, data: Dataset) -> TableRows:
        """The training rows tell which groups a model has seen."""
        n_train, n_test = data.n_rows, data.n_test_rows
        others = pd.concat([data.others, data.test_others], ignore_index=True)
        key = data.schema.key_column
        if data.is_test is None and key in data.test_others and _ids_restart(data, key):
            others.loc[n_train:, key] = None
        has_groups = data.groups is not None and data.test_groups is not None
        return cls(
            stack_rows(data.X, data.X_test),
            data.all_labels,
            data.label_names,
            data.schema,
            others.reindex(range(n_train + n_test)),
            np.arange(n_train + n_test) >= n_train,
            np.concatenate([data.groups, data.test_groups]) if has_groups else None,
        )

    def features_for(self, model: MultiLabelClassifier) -> Features:
        """A model's features may be fewer than ours, or among the columns that we left out."""
        wanted, names = model.schema_.feature_names, self.schema.feature_names
        if wanted == names or not (model.schema_.named and self.schema.named):
            return self.X
        if sparse.issparse(self.X):
            header = Header(names)
            if all(map(header.find, wanted)):
                return self.X[:, [header.positions(name)[0] for name in wanted]]
            raise InputError("It needs columns that these rows lack.")
        return pd.concat([pd.DataFrame(self.X, columns=names), self.others], axis=1)

    def labels_for(self, model: MultiLabelClassifier) -> sparse.csr_array:
        """Give the table's labels in the model's order. One that the table lacks is on no row."""
        header, n_rows = Header(self.label_names), self.labels.shape[0]
        places = [next(iter(header.positions(name)), -1) for name in model.schema_.label_names]
        absent = sparse.csr_array((n_rows, 1), dtype=self.labels.dtype)
        return as_label_matrix(sparse.hstack([self.labels, absent], format="csr")[:, places])

    def hashes(self, column: str | None) -> np.ndarray | None:
        """Of the cells of a key or group column, if the table has it."""
        if column and (own := Header(list(self.others)).find(column)):
            return key_hashes(self.others[own])
        header = Header(self.schema.feature_names)
        if column and header.find(column) and not sparse.issparse(self.X):
            return key_hashes(pd.DataFrame(self.X).iloc[:, header.positions(column)[0]])
        return None


def _ids_restart(data: Dataset, key: str | None) -> bool:
    """A test file whose ids start again at 1 does not repeat the training rows."""
    return bool(
        np.isin(key_hashes(data.test_others[key]), key_hashes(data.others[key])).mean() > 0.9
    )
