"""From a name, a file or a table in memory to a Dataset."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.dataset import Dataset, keep_rows, stack_rows, take_rows
from mlknn_mlflow.data.duplicates import row_fingerprints
from mlknn_mlflow.data.features import read_features
from mlknn_mlflow.data.labels import learn_labels
from mlknn_mlflow.data.later_rows import open_test, read_labelled
from mlknn_mlflow.data.limits import require_memory
from mlknn_mlflow.data.roles import learn_schema
from mlknn_mlflow.data.selection import Spec, in_file_order, select_columns
from mlknn_mlflow.data.sources import Source, open_source
from mlknn_mlflow.data.splits import hold_out
from mlknn_mlflow.data.suggestions import missing_labels_error
from mlknn_mlflow.data.table import Table, naming
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import refuse_cells
from mlknn_mlflow.schema.conversion import to_categories
from mlknn_mlflow.wording import counted, listed


def load_dataset(
    data: Any,
    labels: Any = None,
    test: Any = None,
    *,
    ignore: Spec = (),
    group: str | None = None,
    test_size: float = 0.2,
    seed: int = 0,
) -> Dataset:
    """Read labelled rows, and split them into a training and a test part.

    Parameters
    ----------
    data : a named set, a path, a DataFrame, an array or a sparse matrix
    labels : the label columns, or the labels themselves; not needed where the file says
        A tags or class column, several 0/1 columns, a pattern, `first:N`, `last:N` or an XML file.
    test : the test rows, as a path, a DataFrame or an (X, Y) pair
        Without them a named set keeps its standard split, and other data has some rows held out.
    ignore : columns that are no features
    group : a column whose equal values keep rows on one side of every split
    test_size, seed : the share of rows to hold out, and what decides which

    Raises
    ------
    InputError : with the file, the row or column, and the remedy
    """
    source = open_source(data, labels)
    dataset = _read_training(source, ignore, group)
    if test is not None and not (isinstance(test, str) and not test):
        dataset = _with_test(dataset, open_test(test), source.spec)
    elif source.standard_test and dataset.groups is None:
        dataset = _with_test(dataset, replace(source, table=source.standard_test), None)
    else:
        with naming(source.origin):
            dataset = _with_hold_out(_with_all_rows(dataset, source, group), test_size, seed)
    return _with_overlap_note(dataset)


def load_whole(
    data: Any, labels: Any = None, *, ignore: Spec = (), group: str | None = None
) -> Dataset:
    """Like `load_dataset`, with every row in `X` and `Y` and an empty test part."""
    source = open_source(data, labels)
    return _with_all_rows(_read_training(source, ignore, group), source, group)


def _read_training(source: Source, ignore: Spec, group: str | None) -> Dataset:
    with naming(source.origin):
        table = source.records()
        ignored = select_columns(table, ignore or (), "--ignore")
        group = table.require(group, "for --group") if group else None
        labels = learn_labels(table, _label_columns(source, table, {*ignored, group}))
        schema, notes = learn_schema(table, labels, ignored, group)
        X = read_features(table, schema, labels.columns)
        groups = _read_groups(table, group) if group else None
    ids = table.written(schema.id_columns[0]) if schema.id_columns else pd.Series(range(len(table)))
    no_rows = np.arange(0)
    return Dataset(
        name=source.name,
        source=source.origin,
        X=X,
        Y=labels.Y,
        X_test=take_rows(X, no_rows),
        Y_test=labels.Y[no_rows],
        schema=schema,
        groups=groups,
        ids=ids,
        notes=(*table.notes, *notes),
    )


def _label_columns(source: Source, table: Table, set_aside: set[str | None]) -> list[str]:
    if source.spec is not None:
        columns = select_columns(table, source.spec, "--labels")
    else:
        columns = in_file_order(table, table.declared_labels)
    if not columns:
        raise missing_labels_error(table, None if source.in_memory else source.origin)
    if set_aside.issuperset(columns):
        raise InputError(f"{listed(columns)} cannot be the labels and also ignored or the group.")
    return [name for name in columns if name not in set_aside]


def _read_groups(table: Table, name: str) -> np.ndarray:
    values = table.written(name)
    groups = to_categories(values)
    refuse_cells(name, values, groups.isna(), "names no group.\nGive every row a group.")
    return groups.to_numpy(dtype=object)


def _with_all_rows(dataset: Dataset, source: Source, group: str | None) -> Dataset:
    """A named set's training and test rows as one table."""
    rest = source.standard_test
    if rest is None:
        return dataset
    both = _with_test(dataset, replace(source, table=rest), None)
    groups = dataset.groups
    if group and groups is not None:
        groups = np.concatenate([groups, _read_groups(rest, rest.require(group, "for --group"))])
    X, Y = stack_rows(both.X, both.X_test), np.vstack([both.Y, both.Y_test])
    ids = pd.Series(range(len(Y)))
    return replace(dataset, X=X, Y=Y, Y_test=Y[:0], schema=both.schema, groups=groups, ids=ids)


def _with_test(dataset: Dataset, test: Source, training_spec: Spec | None) -> Dataset:
    X_test, Y_test, names = read_labelled(test, dataset.schema, training_spec)
    if sparse.issparse(dataset.X):
        X_test = sparse.csr_matrix(X_test)
    elif isinstance(X_test, sparse.csr_matrix):
        require_memory(X_test.shape[0], X_test.shape[1], 8, "features")
        X_test = X_test.toarray()
    origin = "the standard split" if test.standard_test else test.origin
    notes = [*dataset.notes, f"Test: {counted(len(Y_test), 'row')} from {origin}."]
    if new := names[dataset.Y.shape[1] :]:
        notes.append(f"Only the test rows have {listed(new)}; these count as misses.")
    return replace(
        dataset,
        Y=np.pad(dataset.Y, ((0, 0), (0, len(new)))),
        X_test=X_test,
        Y_test=Y_test,
        schema=replace(dataset.schema, label_names=tuple(names)),
        notes=tuple(notes),
    )


def _with_hold_out(dataset: Dataset, test_size: float, seed: int) -> Dataset:
    X, Y, groups = dataset.X, dataset.Y, dataset.groups
    train, test = hold_out(Y, test_size, seed, groups)
    X_test = take_rows(X, test)
    how = "stratified by label" if groups is None else "in whole groups"
    note = f"Test: {len(test):,} of {len(Y):,} rows held out, {how}, with seed {seed}."
    return replace(
        dataset,
        X=keep_rows(X, train),
        Y=Y[train],
        X_test=X_test,
        Y_test=Y[test],
        groups=None if groups is None else groups[train],
        ids=None if dataset.ids is None else dataset.ids.iloc[train],
        notes=(*dataset.notes, note),
    )


def _with_overlap_note(dataset: Dataset) -> Dataset:
    train, test = np.split(row_fingerprints(dataset.X, dataset.X_test), [len(dataset.Y)])
    shared = int(pd.Index(test).isin(train).sum())
    if not shared:
        return dataset
    note = (
        f"The features of {counted(shared, 'test row')} also occur in training. "
        "If these are copies, the test scores flatter: remove them, or use --group."
    )
    return replace(dataset, notes=(*dataset.notes, note))
