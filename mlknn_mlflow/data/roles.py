"""The role of each column of a training table: feature, label, id or none."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from mlknn_mlflow.data.labels import Labels
from mlknn_mlflow.data.leaks import LabelCopies, is_row_id, is_unique_code
from mlknn_mlflow.data.table import Table, is_empty
from mlknn_mlflow.data.tags import tag_key
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import Column, Schema, convert, infer_column
from mlknn_mlflow.wording import counted, listed

_ID = "row ids (copied to predictions)"
_COPY = "repeating the labels"
_EMPTY = "empty"
_IGNORED = "ignored"
_GROUP = "the group"


def learn_schema(
    table: Table, labels: Labels, ignored: Collection[str], group: str | None
) -> tuple[Schema, list[str]]:
    """The schema, and notes that say how it came about."""
    features, left_out = _sort_columns(table, labels, set(ignored), group)
    notes = [f"Left out as {reason}: {listed(names, 12)}." for reason, names in left_out.items()]
    if not features:
        raise InputError("\n".join(["No column is left as a feature. Add one.", *notes]))
    # An id is worth copying to the predictions even if it was ignored or is the group.
    asked = [name for reason in (_IGNORED, _GROUP) for name in left_out.get(reason, ())]
    ids = {*left_out.get(_ID, ()), *(name for name in asked if is_row_id(name, table.typed(name)))}
    schema = Schema(
        features=tuple(features),
        label_names=tuple(labels.names),
        named=table.named,
        multiclass=labels.multiclass,
        label_column=labels.tags_column,
        id_columns=tuple(name for name in table.names if name in ids),
        unused_columns=tuple(n for names in left_out.values() for n in names if n not in ids),
    )
    return schema, [_labels_note(labels), _features_note(features), *notes]


def _sort_columns(
    table: Table, labels: Labels, ignored: set[str], group: str | None
) -> tuple[list[Column], dict[str, list[str]]]:
    copies = LabelCopies(labels)
    label_columns, label_keys = set(labels.columns), set(map(tag_key, labels.names))
    features, left_out = [], defaultdict(list)
    for name in table.names:
        role: Column | str
        if name in label_columns:
            continue
        if name == group or name in ignored:
            role = _GROUP if name == group else _IGNORED
        elif name in table.sparse_positions and not _sparse_suspect(table, name, label_keys):
            role = Column(name)
        else:
            role = _role(table, name, copies)
        if isinstance(role, Column):
            features.append(role)
        else:
            left_out[role].append(name)
    return features, left_out


def _sparse_suspect(table: Table, name: str, label_keys: set[str]) -> bool:
    """Only a full column can be an id, and a rare word may match a rare label by chance."""
    if table.matrix is None or not table.named:
        return False
    position = table.sparse_positions[name]
    filled = table.matrix.indptr[position + 1] - table.matrix.indptr[position]
    return filled >= len(table) - 1 or tag_key(name) in label_keys


def _role(table: Table, name: str, copies: LabelCopies) -> Column | str:
    """The feature that a column is, or the reason why it is none."""
    values = table.typed(name)
    if table.positional:  # callers send every column of an array, and by position
        return infer_column(name, values)
    if is_empty(values):
        return _EMPTY
    if is_row_id(name, values):
        return _ID
    if copies.include(name, values):
        return _COPY
    try:
        column = infer_column(name, values, table.decimal)
    except InputError as error:
        raise InputError(f"{error} Or drop the column with --ignore.") from None
    if column.kind == "category" and is_unique_code(convert(column, values)):
        return _ID
    return replace(column, decimal=table.decimal) if name in table.numbers else column


def _labels_note(labels: Labels) -> str:
    count, names = len(labels.names), listed(labels.names)
    if labels.multiclass:
        note = f"Labels: {count:,} classes in {labels.tags_column!r}, one for each row ({names})."
        words = {word for name in labels.names for word in name.split()}
        return note if len(words) >= count else f"{note} If spaces separate tags, use | instead."
    if labels.tags_column:
        return f"Labels: {counted(count, 'tag')} in {labels.tags_column!r} ({names})."
    return f"Labels: {count:,} columns ({names})."


def _features_note(features: list[Column]) -> str:
    kinds = defaultdict(list)
    for column in features:
        kinds[column.kind].append(column.name)
    parts = [f"{len(names):,} {kind} ({listed(names, 3)})" for kind, names in kinds.items()]
    return f"Features: {'; '.join(parts)}."
