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
    """Whether the first row names the columns. With None, this is decided from the file."""
    columns: tuple[str, ...] = ()
    """The names or patterns that the user gave for some of the columns."""
    schema: Schema | None = None
    """The schema of the trained model, if the file is read for one."""
    to_predict: bool = False
    """Whether every row needs an answer, even a last row that looks like a total."""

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
    """Expand a leading ~. Unlike `Path.expanduser`, this accepts a name such as ~draft.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def shown(path: str | os.PathLike[str]) -> str:
    """Return a printable path. In an ASCII locale, Python passes other bytes as surrogates."""
    return os.fsencode(path).decode(errors="replace")
