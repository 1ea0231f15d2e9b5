"""Load a Dataset from the name of a data set, a file or a table in memory."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.data.dataset import Dataset, stack_rows
from mlknn_mlflow.data.hold_out import with_hold_out, with_identity
from mlknn_mlflow.data.later_rows import open_test, read_labelled
from mlknn_mlflow.data.sources import Source, open_source
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.pretrained import weights_in, with_encoders
from mlknn_mlflow.inspection.selection import Spec, read_kinds, terms_of
from mlknn_mlflow.inspection.training_table import (
    Overrides,
    inspect_table,
    read_groups,
    read_times,
    row_names,
    suggesting_kinds,
)
from mlknn_mlflow.limits import require_memory
from mlknn_mlflow.readers.options import Reading, yes_or_no
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.conversion import convert_rows, convert_table
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.schema.rows import Rows, take_rows
from mlknn_mlflow.schema.table import naming, notes_on
from mlknn_mlflow.wording import counted, listed


def load_dataset(
    data: Any,
    labels: Any = None,
    test: Any = None,
    *,
    ignore: Spec = (),
    group: str | None = None,
    time: str | None = None,
    kinds: str | Mapping[str, str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | str | None = None,
    encoder: str | PathLike[str] | None = None,
    test_size: float = 0.2,
    seed: int = 0,
) -> Dataset:
    """Read labelled rows, and split them into a training and a test part.

    Parameters
    ----------
    data : str, path, DataFrame, Arrow table, list of texts, array or sparse matrix
        A string is a path, or the name of a public set.
    labels : str, list of str, or the labels themselves, optional
        A tags or class column, several 0/1 columns, a pattern, `first:N`, `last:N` or an XML file.
        Not needed where the file says which they are.
    test : path, DataFrame or (X, Y) pair, optional
        The test rows. Without them a named set keeps its standard split, and other data has some
        rows held out.
    ignore : str or list of str, optional
        Columns to leave out.
    group : str, optional
        A column whose equal values keep rows on one side of every split.
    time : str, optional
        A column of dates or numbers. The latest rows are held out, and validation goes forward.
    kinds : dict or str, optional
        The kinds of some columns, as `{"zip": "category"}` or `"zip=category,ref=id"`.
    separator : str, optional
        What stands between two tags in a cell, if it is not detected correctly.
    encoding : str, optional
        The file's encoding, if it is not UTF-8 and is taken for another.
    header : bool, optional
        Whether the file's first row names the columns, if that is not detected correctly.
    encoder : str or path, optional
        A pretrained encoder's name on a model hub, or its folder: one for the text columns, one
        for the pictures, or both with a comma between them. Pictures have a default.
    test_size : float, default 0.2
        The share of rows to hold out; 0 trains on all.
    seed : int, default 0
        Decides which rows those are.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        With the file, the row or column, and the remedy.
    """
    options = {"labels": labels, "test": test, "ignore": ignore, "group": group, "time": time}
    options |= {"kinds": kinds, "separator": separator, "encoding": encoding, "header": header}
    return read_dataset(data, options | {"encoder": encoder, "test_size": test_size, "seed": seed})


def load_whole(data: Any, labels: Any = None, **options: Any) -> Dataset:
    """Load all rows without holding out test rows. The options are those of `load_dataset`."""
    source, dataset = _read(data, options | {"labels": labels}, None)
    return _with_tables(_with_all_rows(dataset, source, options))


def read_dataset(data: Any, options: Mapping[str, Any], like: Schema | None = None) -> Dataset:
    """Do what `load_dataset` does. `like` is an earlier model's schema, whose features are kept."""
    options = {"test_size": 0.2, "seed": 0, **given(options)}
    source, dataset = _read(data, options, like)
    dataset = _with_encoders(replace(dataset, options=_storable(options)), like)
    dataset = replace(dataset, column_notes=dataset.notes)
    return _with_tables(_split(dataset, source, options))


def _split(dataset: Dataset, source: Source, options: Mapping[str, Any]) -> Dataset:
    if "test" in options:
        later = Reading(header=yes_or_no(options.get("header")), schema=dataset.schema)
        test = open_test(options["test"], None, later)
        dataset = _with_test(with_identity(dataset), test, source.spec, options.get("separator"))
        return _with_overlap_note(dataset)
    if source.standard_test and options["test_size"] and not options.keys() & {"group", "time"}:
        test = replace(source, table=source.standard_test)
        return _with_overlap_note(_with_test(with_identity(dataset), test))
    with naming(source.origin):
        dataset = with_identity(_with_all_rows(dataset, source, options))
        if options["test_size"]:
            return with_hold_out(dataset, options["test_size"], options["seed"])
    return replace(dataset, notes=(*dataset.notes, "Test: none. All rows are used for training."))


def _with_encoders(dataset: Dataset, like: Schema | None) -> Dataset:
    """Attach the pretrained encoders. A retrained model keeps the weights of the earlier one."""
    schema, names = dataset.schema, terms_of(dataset.options.get("encoder", ()))
    if like and weights_in(like):
        pairs = {name_key(column.name): column.encoder for column in like.features}
        features = (
            replace(each, encoder=pairs.get(name_key(each.name), ())) for each in schema.features
        )
        schema, names = replace(schema, features=tuple(features)), []
    schema = with_encoders(schema, names)
    notes = [
        f"{each.name!r} is encoded by {each.encoder[0]}."
        for each in schema.features
        if each.encoder
    ]
    return replace(dataset, schema=schema, notes=(*dataset.notes, *notes))


def require_unread(data: Any, options: Mapping[str, Any]) -> None:
    """Refuse options for reading if the data is a Dataset, since they would have no effect."""
    if isinstance(data, Dataset):
        for name in given(options):
            raise InputError(f"The data is read already. Give {name} to load_dataset.")


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the options that are not set. `mlflow run` passes empty text for these."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and not (isinstance(value, str | tuple) and not value)
    }


def _storable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the options that can be stored, which excludes tables and arrays."""
    plain = {name: str(v) if isinstance(v, PathLike) else v for name, v in options.items()}
    if "kinds" in plain:
        plain["kinds"] = read_kinds(plain["kinds"])
    for name in ("labels", "ignore"):
        if isinstance(terms := plain.get(name), list | tuple | pd.Index):
            are_names = len(set(map(str, terms))) == len(terms) and all(
                isinstance(term, str) for term in terms
            )
            plain[name] = list(terms) if are_names else None
    return {name: v for name, v in plain.items() if isinstance(v, str | int | float | list | dict)}


def _read(data: Any, options: Mapping[str, Any], like: Schema | None) -> tuple[Source, Dataset]:
    options = given(options)
    from_file = {
        name: options[name] for name in ("ignore", "group", "time", "separator") if name in options
    }
    overrides = Overrides(**from_file, kinds=read_kinds(options.get("kinds")), like=like)
    named = (*overrides.kinds, *filter(None, [overrides.group, overrides.time]))
    reading = Reading(options.get("encoding"), yes_or_no(options.get("header")), named)
    source = open_source(data, options.get("labels"), reading)
    with naming(source.origin):
        path = None if source.in_memory else source.origin
        inspection = inspect_table(source.records(), source.spec, overrides, path)
        table, schema, labels = inspection.table, inspection.schema, inspection.labels
        with suggesting_kinds():
            rows = convert_table(inspection.typed_table, schema, labels.columns)
        group = schema.group_column
        time = table.find(overrides.time) if overrides.time else None
        return source, Dataset(
            name=source.name,
            source=source.origin,
            X=rows,
            labels=labels.matrix,
            X_test=rows.take(np.arange(0)),
            test_labels=labels.matrix[:0],
            schema=schema,
            groups=read_groups(table, group) if group else None,
            times=read_times(table, time) if time else None,
            others=table.select([*schema.id_columns, *schema.unused_columns]),
            ids=row_names(inspection),
            positions=source.record_positions()[inspection.positions],
            notes=inspection.notes,
            possible_leaks=inspection.possible_leaks,
        )


def _with_tables(dataset: Dataset) -> Dataset:
    """During loading the features are `Rows`, but users get a matrix or a DataFrame."""
    X, X_test = (
        X.as_table(dataset.schema) if isinstance(X, Rows) else X
        for X in (dataset.X, dataset.X_test)
    )
    return replace(dataset, X=X, X_test=X_test)


def _with_all_rows(dataset: Dataset, source: Source, options: Mapping[str, Any]) -> Dataset:
    """Join the training rows and the test rows of a named data set into one table."""
    rest = source.standard_test
    if rest is None:
        return dataset
    both = _with_tables(_with_test(dataset, replace(source, table=rest)))
    X, labels = stack_rows(both.X, both.X_test), both.all_labels
    by_row: dict[str, Any] = {
        field: np.concatenate(
            [values, read(rest, rest.require(options[option], f"for --{option}"))]
        )
        for option, field, read in (("group", "groups", read_groups), ("time", "times", read_times))
        if (values := getattr(dataset, field)) is not None
    }
    others = pd.concat([both.others, both.test_others], ignore_index=True)
    ids = pd.Series(range(X.shape[0]))
    return replace(
        dataset,
        X=X,
        X_test=take_rows(X, np.arange(0)),
        labels=labels,
        test_labels=labels[:0],
        schema=both.schema,
        ids=ids,
        positions=None,
        others=others,
        **by_row,
    )


def _with_test(
    dataset: Dataset, test: Source, training_spec: Spec | None = None, separator: str | None = None
) -> Dataset:
    X_test, test_labels, names, others = read_labelled(
        test, dataset.schema, training_spec, separator
    )
    if sparse.issparse(convert_rows(dataset.X, dataset.schema).numbers):
        X_test = sparse.csr_matrix(X_test)
    elif isinstance(X_test, sparse.csr_matrix):
        require_memory(X_test.shape[0], X_test.shape[1], 8, "features")
        X_test = X_test.toarray()
    origin = "the standard split" if test.standard_test else test.origin
    notes = [*dataset.notes, *(f"{origin}: {note}" for note in notes_on(test.table))]
    notes += [f"Test: {counted(X_test.shape[0], 'row')} from {origin}."]
    if new := names[dataset.n_labels :]:
        notes.append(f"Only the test rows have {listed(new)}; these count as misses.")
    unused = sparse.csr_array((dataset.n_rows, len(new)), dtype=np.int8)
    return replace(
        dataset,
        labels=sparse.hstack([dataset.labels, unused], format="csr"),
        X_test=X_test,
        test_labels=test_labels,
        test_others=others,
        schema=replace(dataset.schema, label_names=tuple(names)),
        notes=tuple(notes),
    )


def _with_overlap_note(dataset: Dataset) -> Dataset:
    test = Identity.of(convert_rows(dataset.X_test, dataset.schema), dataset.schema)
    shared = int(dataset.identity.knows(test.content).sum()) if dataset.identity else 0
    if not shared:
        return dataset
    note = (
        f"The features of {counted(shared, 'test row')} also occur in training. "
        "If these are duplicates, the test scores are too high. Remove them."
    )
    return replace(dataset, notes=(*dataset.notes, note))
