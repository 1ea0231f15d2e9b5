"""CSV that is safe to open in a spreadsheet, and never half written."""

import os
import shutil
import sys
from pathlib import Path
from uuid import uuid4

import pandas as pd

from mlknn_mlflow.errors import InputError

_FORMULA = r"\s*[=+\-@]|[\t\r]"
_SIGNED_NUMBER = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str] | None) -> None:
    """Write UTF-8 CSV to a file, or to standard output for None."""
    header = _defused(frame.columns.to_series()).tolist()
    text = frame.apply(_defused).to_csv(index=False, header=header, lineterminator="\n")
    if path is None:
        sys.stdout.write(text)
        return
    try:
        _replace(Path(path).expanduser(), text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}). Choose another path.") from None


def _defused(values: pd.Series) -> pd.Series:
    """A leading apostrophe makes a spreadsheet show the text instead of running it."""
    if values.dtype.kind != "O":
        return values
    text = values.astype("str")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER), "'" + text)


def _replace(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
