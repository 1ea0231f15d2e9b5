"""Match a table's columns to a schema, in the same way for files, DataFrames and requests."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.columns import Schema
from mlknn_mlflow.wording import listed, nearest

SAVED_INDEX = re.compile(
    r"(?i:level_0|row[ _.]?(no|num|number|names?)|unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1)"
)
ID_NAME = re.compile(rf"(?i:_?id|uuid|guid|row[ _.]?id)|{SAVED_INDEX.pattern}")
"""A column with such a name identifies the rows."""
KEY_NAME = re.compile(r".*([a-z]I[dD]|(?i:[\W_](id|uuid|guid)))|(?i:id[\W_].*)")
"""A column with such a name may identify the row, or something that many rows share."""
COUNTER_NAME = re.compile(r"(?i:(.*[\W_])?(idx|index|key|no|nr|row|number)\.?|#)")
"""A column with such a name may count the rows, but "no" can also mean nitric oxide."""


def name_key(name: str) -> str:
    """Normalise the name of a column or a tag, so that letter case and spacing do not matter."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def natural_order(name: str) -> list[tuple[int, str]]:
    """Return a sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", name_key(name))
    return [(len(part) * (position % 2), part) for position, part in enumerate(parts)]


def positional_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def header_of(columns: Iterable[object]) -> list[str] | None:
    """Return a DataFrame's column names, or None if they only number the columns."""
    names = list(columns)
    return None if all(isinstance(name, Integral) for name in names) else list(map(str, names))


class Header:
    """The column names of a table, with a lookup that forgives differences in spelling."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._alike = defaultdict(list)
        for position, name in enumerate(names):
            self._alike[name_key(name)].append(position)

    def positions(self, name: str) -> list[int]:
        """Return the positions of the columns with this exact name, or else a similar one."""
        alike = self._alike.get(name_key(name), [])
        return [position for position in alike if self.names[position] == name] or alike

    def find(self, name: str) -> str | None:
        positions = self.positions(name)
        return self.names[positions[0]] if len(positions) == 1 else None


def match_features(
    names: Sequence[str] | None,
    width: int,
    schema: Schema,
    labels: Collection[str] = (),
    model: str = "the model",
) -> list[int]:
    """Return the position of each of the schema's features among a table's columns.

    `names` is None for a table without a header. If both sides have names, columns are matched by
    name and extra columns are ignored. `labels` lists columns that are not features.
    """
    wanted = schema.feature_names
    if names is not None and (schema.named or set(wanted) <= set(names)):
        return _by_name(names, wanted)
    names = positional_names(width) if names is None else names
    others = [position for position, name in enumerate(names) if name not in labels]
    without_ids = [position for position in others if not is_named_like_id(names[position])]
    for positions in (others, without_ids):
        if len(positions) == len(wanted):
            return positions
    for layout in _training_layouts(schema):
        if len(layout) == width:
            return _by_name(layout, wanted)
    raise InputError(
        f"X has {len(others)} features, but {model} is expecting {len(wanted)} features as input."
        "\nWithout column names, give only the features, in the order of training."
    )


def _by_name(names: Sequence[str], wanted: list[str]) -> list[int]:
    if list(names) == wanted:
        return list(range(len(wanted)))
    header, taken = Header(names), set(wanted)
    found = {
        # If training had both x and X, one cannot replace the other.
        name: [at for at in header.positions(name) if names[at] == name or names[at] not in taken]
        for name in wanted
    }
    if missing := [name for name in wanted if not found[name]]:
        guess = nearest(missing[0], [name for name in names if name not in taken])
        raise InputError(
            f"Missing columns: {_quoted(missing)}.{guess}\nThe model takes {_quoted(wanted)}."
        )
    if repeated := [name for name in wanted if len(found[name]) > 1]:
        raise InputError(f"Repeated columns: {_quoted(repeated)}. Give each one once.")
    return [found[name][0] for name in wanted]


def _training_layouts(schema: Schema) -> list[list[str]]:
    """List the possible columns of a file without a header: with the labels, and without them."""
    others = {*schema.feature_names, *schema.id_columns, *schema.unused_columns}
    every = positional_names(len(others) + len(schema.label_columns))
    if schema.named or set(every) != {*others, *schema.label_columns}:
        return []
    return [every, [name for name in every if name in others]]


def _quoted(names: Sequence[str]) -> str:
    return listed(list(map(repr, names)), 8)


def is_named_like_id(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (ID_NAME, KEY_NAME, COUNTER_NAME))


def is_named_like_key(name: str) -> bool:
    """Tell whether the name suggests a lasting id. A saved index changes with each export."""
    is_id = bool(ID_NAME.fullmatch(name) or KEY_NAME.fullmatch(name))
    return is_id and not SAVED_INDEX.fullmatch(name)
