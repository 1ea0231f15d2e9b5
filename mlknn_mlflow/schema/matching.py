"""The one matcher of columns, for files, DataFrames and requests alike."""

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
"""Says that the column names the rows."""
KEY_NAME = re.compile(r".*([a-z]I[dD]|(?i:[\W_](id|uuid|guid)))|(?i:id[\W_].*)")
"""Names something, which may be the row, or a thing that many rows share."""
COUNTER_NAME = re.compile(r"(?i:(.*[\W_])?(idx|index|key|no|nr|row|number)\.?|#)")
"""May count the rows, but may as well be nitric oxide or a price index."""


def name_key(name: str) -> str:
    """What two spellings of one column or tag share: letter case and spacing do not count."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def natural_order(name: str) -> list[tuple[int, str]]:
    """Puts 2 before 10."""
    parts = re.split(r"([0-9]+)", name_key(name))
    return [(len(part) * (position % 2), part) for position, part in enumerate(parts)]


def positional_names(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def header_of(columns: Iterable[object]) -> list[str] | None:
    """A DataFrame's column names; None if they only number the columns."""
    names = list(columns)
    return None if all(isinstance(name, Integral) for name in names) else list(map(str, names))


class Header:
    """The names of a table's columns, in which to look one up."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._alike = defaultdict(list)
        for position, name in enumerate(names):
            self._alike[name_key(name)].append(position)

    def positions(self, name: str) -> list[int]:
        """Of the columns with exactly this name, or else of those spelled like it."""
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
    """The position of each of the schema's features among a table's columns.

    `names` is None for a table without any. Where both sides have names, they decide, and other
    columns are passed over. `labels` are columns known to be no features.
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
        "\nWithout names to go by, give just the features, in the order of training."
    )


def _by_name(names: Sequence[str], wanted: list[str]) -> list[int]:
    if list(names) == wanted:
        return list(range(len(wanted)))
    header, taken = Header(names), set(wanted)
    found = {
        # Where training had both x and X, one cannot stand in for the other.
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
    """The columns of a training file without a header: all of them, and all but the labels."""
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
    """A key stays with its row. A saved index is none, since the next export numbers it anew."""
    is_id = bool(ID_NAME.fullmatch(name) or KEY_NAME.fullmatch(name))
    return is_id and not SAVED_INDEX.fullmatch(name)
