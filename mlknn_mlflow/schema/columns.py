"""The schema, which records how the training table was read so that later rows match it."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np

Kind = Literal["number", "boolean", "category", "date", "text", "vector", "image"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Column:
    """One feature column, with the facts that cannot be seen from a single cell."""

    name: str
    kind: Kind = "number"
    date_format: str | None = None
    """The strptime format, `ISO8601`, or `s` or `ms` for Unix timestamps."""
    decimal: str | None = None
    """The decimal mark. It is a point, unless the training file showed otherwise."""
    thousands: bool = False
    """Whether training had a thousands separator. If not, a cell such as 1,234 is refused."""
    duration: bool = False
    """Whether the numbers are seconds, which may be written as 1:30:00."""
    size: int | None = None
    """The length of every vector."""
    codes: tuple[str, ...] = ()
    """The categories that lose their spelling when they are read as numbers, such as 007."""
    encoder: tuple[str, ...] = ()
    """The name and the digest of the pretrained encoder that reads these pictures or texts."""

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "boolean")

    @property
    def storage(self) -> Literal["numbers", "categories", "others"]:
        """The field of `Rows` that holds this column."""
        if self.kind == "category":
            return "categories"
        return "numbers" if self.is_numeric else "others"


@dataclass(frozen=True)
class Schema:
    """The role of every column of a table."""

    features: tuple[Column, ...]
    label_names: tuple[str, ...]
    named: bool = True
    """Whether the features have names. Without names, they are matched by position."""
    multiclass: bool = False
    """Whether every row has exactly one label. Without `min_precision`, it also gets one."""
    tag_columns: tuple[str, ...] = ()
    """The columns of tags or classes. There are none if each label has its own 0/1 column."""
    separator: str | None = None
    """The separator between the tags in a cell."""
    long_form: bool = False
    """Whether the training file had one row for each pair of an example and a label."""
    id_columns: tuple[str, ...] = ()
    """The columns that are not features, but are copied to the output of a prediction."""
    key_column: str | None = None
    """The id column whose value stays with a row from one export to the next."""
    group_column: str | None = None
    unused_columns: tuple[str, ...] = ()
    """The columns that are not features, labels or ids."""
    delimiter: str | None = None
    encoding: str | None = None
    """The training file's encoding and delimiter are used where a later file is ambiguous."""

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @property
    def other_features(self) -> list[Column]:
        """The features that are not numbers, booleans or categories."""
        return [column for column in self.features if column.storage == "others"]

    def positions_in(self, storage: str) -> np.ndarray:
        """Give the positions of the features that one field of `Rows` holds."""
        return np.flatnonzero([column.storage == storage for column in self.features])

    @property
    def label_columns(self) -> tuple[str, ...]:
        return self.tag_columns or self.label_names

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a schema from the result of `dataclasses.asdict`, after it was stored as JSON."""
        features = [Column(**_with_tuples(column)) for column in fields["features"]]
        return cls(**_with_tuples(fields | {"features": features}))


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
    }
