"""What the user has said about a file before it is opened: its path and the reading options."""

import os
from dataclasses import dataclass
from pathlib import Path

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.schema import Schema


@dataclass(frozen=True)
class Reading:
    encoding: str | None = None
    header: bool | None = None
    """Whether the first row names the columns; None leaves that to the file."""
    columns: tuple[str, ...] = ()
    """Names or patterns that the user gave for some of the columns."""
    schema: Schema | None = None
    """For a file that comes after training."""
    to_predict: bool = False
    """Every row gets an answer, even a last one that looks like a total."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"There is no encoding {self.encoding!r}. Give one such as utf-8, cp1251 or gbk."
            ) from None


def yes_or_no(header: bool | str | None) -> bool | None:
    if not isinstance(header, str):
        return header
    check_choice("value for --header", header.lower(), ("yes", "no"))
    return header.lower() == "yes"


def user_path(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, this accepts a name such as ~draft.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def shown(path: str | os.PathLike[str]) -> str:
    """In a locale of plain ASCII, Python hands over other bytes as halves of characters."""
    return os.fsencode(path).decode(errors="replace")
