"""How a table was understood in training, so that later rows are read the same way."""

from dataclasses import dataclass
from typing import Any, Literal, Self

Kind = Literal["number", "boolean", "category", "date", "text", "vector"]


@dataclass(frozen=True)
class Column:
    """One raw feature column."""

    name: str
    kind: Kind = "number"
    date_format: str | None = None
    """How the training file wrote its dates; one row alone cannot tell 01/02 from 02/01."""
    decimal: str | None = None
    """The training file's decimal mark; one row alone cannot tell what 1,234 means."""
    size: int | None = None
    """The length of every vector."""


@dataclass(frozen=True)
class Schema:
    """The role of every column of a table."""

    features: tuple[Column, ...]
    label_names: tuple[str, ...]
    named: bool = True
    """False where the features came without names, and are matched by position."""
    multiclass: bool = False
    """Every row has exactly one label, and gets exactly one back."""
    label_column: str | None = None
    """The column of tags or classes; None where each label has a column of its own."""
    id_columns: tuple[str, ...] = ()
    """No features, but copied to the output of a prediction."""
    unused_columns: tuple[str, ...] = ()
    """Ignored columns, the group column, and columns that repeat the labels."""

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Undo `dataclasses.asdict` after a trip through JSON."""
        restored: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()
        }
        restored["features"] = tuple(Column(**column) for column in fields["features"])
        return cls(**restored)
