"""From a name, a file or a table in memory to a Dataset."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.dataset import Dataset, keep_rows, stack_rows, take_rows
from mlknn_mlflow.data.duplicates import row_fingerprints
from mlknn_mlflow.data.later_rows import open_test, read_labelled
from mlknn_mlflow.data.limits import require_memory
from mlknn_mlflow.data.readers.reading import Reading, yes_or_no
from mlknn_mlflow.data.selection import Spec, read_kinds
from mlknn_mlflow.data.sources import Source, open_source
from mlknn_mlflow.data.splits import hold_out
from mlknn_mlflow.data.table import naming
from mlknn_mlflow.data.training import Overrides, read_groups, read_training
from mlknn_mlflow.wording import counted, listed


def load_dataset(
    data: Any,
    labels: Any = None,
    test: Any = None,
    *,
    ignore: Spec = (),
    group: str | None = None,
    kinds: str | Mapping[str, str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
    test_size: float = 0.2,
    seed: int = 0,
) -> Dataset:
    """Read labelled rows, and split them into a training and a test part.

    Parameters
    ----------
    data : a named set, a path, a DataFrame, an Arrow table, texts, an array or a sparse matrix
    labels : the label columns, or the labels themselves; not needed where the file says
        A tags or class column, several 0/1 columns, a pattern, `first:N`, `last:N` or an XML file.
    test : the test rows, as a path, a DataFrame or an (X, Y) pair
        Without them a named set keeps its standard split, and other data has some rows held out.
    ignore : columns that are no features
    group : a column whose equal values keep rows on one side of every split
    kinds : the kinds of some columns, as `{"zip": "category"}` or `"zip=category,ref=id"`
    separator : what stands between two tags in a cell, where the cells leave doubt
    encoding : the file's encoding, if it is not UTF-8 and is taken for another
    header : whether the file's first row names the columns, where that is in doubt
    test_size, seed : the share of rows to hold out, and what decides which

    Raises
    ------
    InputError : with the file, the row or column, and the remedy
    """
    overrides = Overrides(ignore or (), group, read_kinds(kinds), separator or None)
    reading = Reading(
        encoding or None, yes_or_no(header), (*overrides.kinds, *filter(None, [group]))
    )
    source = open_source(data, labels, reading)
    with naming(source.origin):
        dataset = read_training(source, overrides)
    if test is not None and not (isinstance(test, str) and not test):
        later = Reading(header=reading.header, schema=dataset.schema)
        dataset = _with_test(dataset, open_test(test, None, later), source.spec, separator)
    elif source.standard_test and dataset.groups is None and test_size:
        dataset = _with_test(dataset, replace(source, table=source.standard_test))
    else:
        with naming(source.origin):
            dataset = _with_all_rows(dataset, source, group)
            dataset = _with_hold_out(dataset, test_size, seed) if test_size else dataset
    return _with_overlap_note(dataset)


def load_whole(data: Any, labels: Any = None, **options: Any) -> Dataset:
    """Like `load_dataset`, with every row in `X` and `Y` and an empty test part."""
    return load_dataset(data, labels, test_size=0, **options)


def _with_all_rows(dataset: Dataset, source: Source, group: str | None) -> Dataset:
    """A named set's training and test rows as one table."""
    rest = source.standard_test
    if rest is None:
        return dataset
    both = _with_test(dataset, replace(source, table=rest))
    groups = dataset.groups
    if group and groups is not None:
        groups = np.concatenate([groups, read_groups(rest, rest.require(group, "for --group"))])
    X, Y = stack_rows(both.X, both.X_test), np.vstack([both.Y, both.Y_test])
    ids = pd.Series(range(len(Y)))
    return replace(dataset, X=X, Y=Y, Y_test=Y[:0], schema=both.schema, groups=groups, ids=ids)


def _with_test(
    dataset: Dataset, test: Source, training_spec: Spec | None = None, separator: str | None = None
) -> Dataset:
    X_test, Y_test, names = read_labelled(test, dataset.schema, training_spec, separator)
    if sparse.issparse(dataset.X):
        X_test = sparse.csr_matrix(X_test)
    elif isinstance(X_test, sparse.csr_matrix):
        require_memory(X_test.shape[0], X_test.shape[1], 8, "features")
        X_test = X_test.toarray()
    origin = "the standard split" if test.standard_test else test.origin
    notes = [*dataset.notes, *(f"{origin}: {note}" for note in test.table.notes)]
    notes += [f"Test: {counted(len(Y_test), 'row')} from {origin}."]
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
    if not len(dataset.Y_test):
        return dataset
    train, test = np.split(row_fingerprints(dataset.X, dataset.X_test), [len(dataset.Y)])
    shared = int(pd.Index(test).isin(train).sum())
    if not shared:
        return dataset
    note = (
        f"The features of {counted(shared, 'test row')} also occur in training. "
        "If these are copies, the test scores flatter: remove them, or use --group."
    )
    return replace(dataset, notes=(*dataset.notes, note))
