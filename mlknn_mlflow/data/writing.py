"""CSV that is safe to open in a spreadsheet, and never half written."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

import pandas as pd

from mlknn_mlflow.errors import InputError

_FORMULA = r"\s*[=+\-@]|[\t\r]"
_SIGNED_NUMBER = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"


def write_csv(parts: Iterable[pd.DataFrame], path: str | os.PathLike[str] | None) -> None:
    """Write the parts of one table as UTF-8 CSV to a file, or to standard output for None."""
    texts = (_as_text(frame, place == 0).encode() for place, frame in enumerate(parts))
    if path is None:
        sys.stdout.buffer.writelines(texts)
        return
    try:
        _replace(Path(path).expanduser(), texts)
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}). Choose another path.") from None


def _as_text(frame: pd.DataFrame, with_header: bool) -> str:
    header = with_header and _defused(frame.columns.to_series()).tolist()
    return frame.apply(_defused).to_csv(index=False, header=header, lineterminator="\n")


def _defused(values: pd.Series) -> pd.Series:
    """A leading apostrophe makes a spreadsheet show the text instead of running it."""
    if values.dtype.kind != "O":
        return values
    text = values.astype("str")
    risky = text.str.match(_FORMULA)
    if not risky.any():
        return text
    return text.mask(risky & ~text.str.fullmatch(_SIGNED_NUMBER), "'" + text)


def _replace(path: Path, content: Iterable[bytes]) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as file:
            file.writelines(content)
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
