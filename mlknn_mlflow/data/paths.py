"""Paths as users type them."""

import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, this accepts a name such as ~draft.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def shown(path: str | os.PathLike[str]) -> str:
    """In a locale of plain ASCII, Python hands over other bytes as halves of characters."""
    return os.fsencode(path).decode(errors="replace")
