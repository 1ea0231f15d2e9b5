"""From a name, a file or a table in memory to a Dataset."""

from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.columns import convert, infer_column
from mlknn_mlflow.data.catalogue import read_named
from mlknn_mlflow.data.dataset import Dataset, Features
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.schema import Column, Schema


def load_dataset(data: Any, labels: Any = None, test: Any = None, **options: Any) -> Dataset:
    train, held = read_named(data)
    names = tuple(name for name in train.names if name in train.declared_labels)
    features = tuple(
        Column(name) if name in train.sparse_positions else infer_column(name, train.frame[name])
        for name in train.names
        if name not in names
    )
    schema = Schema(features, names)
    return Dataset(data, data, *_rows(train, schema), *_rows(held, schema), schema)


def _rows(table: Table, schema: Schema) -> tuple[Features, np.ndarray]:
    Y = np.column_stack([table.column(name) for name in schema.label_names]).astype(np.int8)
    if table.matrix is not None:
        return table.matrix[:, [table.sparse_positions[n] for n in schema.feature_names]].tocsr(), Y
    X = pd.DataFrame({c.name: convert(c, table.column(c.name)) for c in schema.features})
    kinds = {c.name: "category" for c in schema.features if c.kind == "category"}
    return X.astype(kinds).reset_index(drop=True) if kinds else np.ascontiguousarray(X), Y
