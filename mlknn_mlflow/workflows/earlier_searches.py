"""Resume the searches of earlier releases with the columns and the split that they began with."""

import re
from dataclasses import replace
from itertools import chain, combinations, islice

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data import Dataset, take_rows
from mlknn_mlflow.data.dataset import Features, stack_rows
from mlknn_mlflow.data.hold_out import split_off, with_identity
from mlknn_mlflow.data.splits import stratified_hold_out
from mlknn_mlflow.inspection.notation import numeric_date_format
from mlknn_mlflow.schema.categories import as_categories
from mlknn_mlflow.schema.dates import DIGITS, PER_SECOND
from mlknn_mlflow.schema.matching import is_named_like_id
from mlknn_mlflow.schema.table import Table
from mlknn_mlflow.tracking.datasets import columns_digest

_MOST_TRIES = 10_000
_TIME_NAME_OF_0_3 = re.compile(
    r"(?i:time|date|day|created|updated|posted|published|modified|stamp|epoch|(\b|_)(at|ts|utc)$)"
    r"|[a-z]At$"
)


def kinds_in_release_0_3(data: Dataset) -> dict[str, str]:
    """Return the kinds of the columns that release 0.3 read differently.

    It took large numbers for timestamps if any part of their name spoke of time, as in `lifetime`.
    """
    X = data.X
    if sparse.issparse(X):
        return {}
    table = Table.of(
        X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=data.feature_names)
    )
    kinds = {}
    for column in data.schema.features:
        if not _TIME_NAME_OF_0_3.search(column.name):
            if column.date_format in (*PER_SECOND, DIGITS):
                kinds[column.name] = "number"
        elif column.kind == "number" and numeric_date_format(table, column.name, is_date=True):
            kinds[column.name] = "date"
    return kinds


def as_in_format_1(data: Dataset, digests: dict[str, str]) -> Dataset:
    """Rebuild the data as format 1 did, with a stratified hold-out and no duplicate groups."""
    is_held_out = data.is_test is not None
    data = _without(_whole(data) if is_held_out else data, _left_out(data, digests["columns"]))
    column = data.schema.group_column
    groups = as_categories(data.others[column]).to_numpy(dtype=object) if column else None
    notes = data.column_notes
    data = replace(with_identity(replace(data, groups=groups)), groups=groups, notes=notes)
    if not is_held_out:
        return data
    test = stratified_hold_out(
        data.labels, data.options["test_size"], data.options["seed"], groups
    )[1]
    note = f"Test: {len(test):,} of {data.n_rows:,} rows held out, as when the search began."
    return split_off(replace(data, notes=(*notes, note)), np.isin(np.arange(data.n_rows), test))


def _whole(data: Dataset) -> Dataset:
    order = np.argsort(np.argsort(np.asarray(data.is_test), kind="stable"))
    others = pd.concat([data.others, data.test_others]).iloc[order].reset_index(drop=True)
    first_id = next(iter(data.schema.id_columns), None)
    return replace(
        data,
        X=take_rows(stack_rows(data.X, data.X_test), order),
        labels=data.all_labels[order],
        ids=others[first_id] if first_id else pd.Series(range(len(order))),
        others=others,
        positions=None,
    )


def _left_out(data: Dataset, digest: str) -> set[str]:
    """Find the columns that were left out by trying likely ones, since only a digest is stored."""
    names = data.feature_names
    suspects = [name for name in names if name in data.possible_leaks or is_named_like_id(name)]
    choices = (combinations(suspects, size) for size in range(len(suspects) + 1))
    for dropped in map(set, islice(chain([data.possible_leaks], *choices), _MOST_TRIES)):
        if columns_digest([n for n in names if n not in dropped], data.label_names) == digest:
            return dropped
    return set()


def _without(data: Dataset, dropped: set[str]) -> Dataset:
    kept = [at for at, name in enumerate(data.feature_names) if name not in dropped]
    schema = replace(data.schema, features=tuple(data.schema.features[at] for at in kept))

    def narrowed(X: Features) -> Features:
        if not isinstance(X, pd.DataFrame):
            return X[:, kept]
        is_numeric = all(column.is_numeric for column in schema.features)
        return X.iloc[:, kept].to_numpy(np.float64) if is_numeric else X.iloc[:, kept]

    return replace(data, X=narrowed(data.X), X_test=narrowed(data.X_test), schema=schema)
