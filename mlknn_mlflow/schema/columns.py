"""How a table was understood in training, so that later rows are read the same way."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np

Kind = Literal["number", "boolean", "category", "date", "text", "vector", "image"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Column:
    """One raw feature column, with all that a single cell cannot tell about itself."""

    name: str
    kind: Kind = "number"
    date_format: str | None = None
    """Whether 01/02 is in January; or `s` or `ms`, for dates that are counted from 1970."""
    decimal: str | None = None
    """The decimal mark; a point, unless the training file showed otherwise."""
    thousands: bool = False
    """Whether the other mark grouped thousands, which settles what 1,234 means."""
    duration: bool = False
    """The numbers are seconds, and may be written as 1:30:00."""
    size: int | None = None
    """The length of every vector."""
    codes: tuple[str, ...] = ()
    """The categories that lose their spelling when they travel as numbers, such as 007."""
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
    """False where the features came without names, and are matched by position."""
    multiclass: bool = False
    """Every row has exactly one label, and gets exactly one back."""
    tag_columns: tuple[str, ...] = ()
    """The columns of tags or classes; none where each label has a 0/1 column of its own."""
    separator: str | None = None
    """What stood between two tags in a cell."""
    long_form: bool = False
    """An item had one row for each of its tags."""
    id_columns: tuple[str, ...] = ()
    """No features, but copied to the output of a prediction."""
    key_column: str | None = None
    """The id that stays with its row from one export to the next, unlike a saved index."""
    group_column: str | None = None
    unused_columns: tuple[str, ...] = ()
    """Ignored columns, the group column, and columns that repeat the labels."""
    delimiter: str | None = None
    encoding: str | None = None
    """This and `delimiter` are the training file's, for later files too short to show theirs."""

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
        """Undo `dataclasses.asdict` after a trip through JSON."""
        features = [Column(**_with_tuples(column)) for column in fields["features"]]
        return cls(**_with_tuples(fields | {"features": features}))


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
    }
