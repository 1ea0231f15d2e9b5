"""Read pictures, which are identified by their content and not by their path."""

import base64
import binascii
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.errors import CellError, InputError, import_extra
from mlknn_mlflow.schema.cells import MISSING_MARKS, place
from mlknn_mlflow.schema.columns import Column

MAX_BYTES, MAX_PIXELS = 100_000_000, 150_000_000
_FORMATS = "JPEG", "PNG", "WEBP"
PICTURE_NAME = re.compile(r"(?i)\.(jpe?g|png|webp)\s*$")
_BEGINNINGS = b"\xff\xd8\xff", b"\x89PNG", b"RIFF"
_BASE64 = re.compile(r"\s*(data:[\w/+.-]*;base64,|(?=/9j/|iVBOR|UklGR))")


@dataclass(frozen=True)
class Picture:
    digest: str
    source: Path | bytes = field(compare=False, repr=False)
    name: str | None = field(compare=False)
    """The picture's path as it is written in the table."""
    where: str = field(compare=False, repr=False)
    """The position of the picture's cell, for error messages."""

    def __str__(self) -> str:
        return self.digest

    def pixels(self, side: int) -> Any:
        """Decode to an upright RGB image on white. It may be shrunk to twice the given side."""
        from PIL import Image, ImageOps

        with _blaming(self.where):
            content = _content(self.source)
            if sha256(content).hexdigest() != self.digest:
                raise InputError("has changed since the table was read.\nRead the table again.")
            image = _opened(content)
            # A JPEG decodes several times faster at a lower resolution.
            image.draft(None, (2 * side, 2 * side))
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # Pillow would clip 16-bit grey values.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            return image.convert("RGB")


def to_pictures(column: Column, values: pd.Series, folder: Path | None = Path()) -> pd.Series:
    """Convert cells to pictures, with paths relative to `folder`.

    Without a folder, as in a request, text is never a path and must be base64.
    """
    pictures = np.full(len(values), None)
    for position, cell in enumerate(values.tolist()):
        if isinstance(cell, Picture):
            pictures[position] = cell
        elif not is_missing_picture(cell):
            where = f"Column {column.name!r}, {place(values.index, position)}"
            pictures[position] = _read(cell, folder, where)
    return pd.Series(pictures, index=values.index, dtype=object, name=column.name)


def picture_names(values: pd.Series) -> pd.Series:
    """Return the cells that are paths, as text."""
    return values.map(lambda cell: str(cell) if is_path(cell) else None).astype("str")


def _read(cell: Any, folder: Path | None, where: str) -> Picture:
    name = str(cell).strip() if folder is not None and is_path(cell) else None
    where += f": {name[-200:]!r}" if name else ": the picture"
    with _blaming(where):
        source = picture_path(name, folder) if name and folder is not None else _as_bytes(cell)
        content = _content(source)
        _opened(content)
    return Picture(sha256(content).hexdigest(), source, name, where)


def _as_bytes(cell: Any) -> bytes:
    if isinstance(cell, bytes | bytearray):
        return bytes(cell)
    if hasattr(cell, "getexif"):  # The cell is a Pillow image.
        file = io.BytesIO()
        image = cell.convert("RGB") if cell.mode in ("CMYK", "YCbCr") else cell
        image.save(file, "PNG", exif=cell.getexif(), compress_level=1)
        return file.getvalue()
    if isinstance(cell, str) and (start := _BASE64.match(cell)):
        try:
            return base64.b64decode(cell[start.end() :])
        except binascii.Error, ValueError:
            pass
    raise InputError(
        "is not a JPEG, PNG or WebP file in base64.\nSend the file's content in base64; "
        "a request's paths and URLs are never opened."
    )


def _content(source: Path | bytes) -> bytes:
    if isinstance(source, Path) and not is_file(source):
        raise InputError(
            f"is not at {source}.\nA path starts from the folder of the table's file. Correct it, "
            "or leave the cell empty."
        )
    size = len(source) if isinstance(source, bytes) else source.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"has {size:,} bytes, and the limit is {MAX_BYTES:,}.\nScale it down.")
    return source if isinstance(source, bytes) else source.read_bytes()


def _opened(content: bytes) -> Any:
    """Open a picture, which reads only its header."""
    library = import_extra("PIL.Image", "A column of pictures", "pillow")
    too_large = InputError(f"has more than {MAX_PIXELS:,} pixels.\nScale it down.")
    try:
        image = library.open(io.BytesIO(content), formats=_FORMATS)
    except library.DecompressionBombError:
        raise too_large from None
    except library.UnidentifiedImageError:
        raise InputError("is not a JPEG, PNG or WebP file.\nSave it as one of these.") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except InputError as error:
        raise CellError(f"{where} {error}") from None
    # Pillow raises all of these for damaged files.
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise CellError(f"{where} cannot be read ({error}).\nReplace it.") from None


def is_missing_picture(cell: Any) -> bool:
    return (
        cell[:9].strip().lower() in MISSING_MARKS
        if isinstance(cell, str)
        else pd.isna(cell) is True
    )


def is_path(cell: Any) -> bool:
    return isinstance(cell, PathLike) or (isinstance(cell, str) and not is_embedded(cell))


def is_embedded(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_BASE64.match(cell)) and not PICTURE_NAME.search(cell[-20:])
    if isinstance(cell, bytes):
        return cell.startswith(_BEGINNINGS)
    return isinstance(cell, Picture) or hasattr(cell, "getexif")


def picture_path(name: Any, folder: Path) -> Path:
    # Windows writes paths with backslashes.
    return (folder / str(name).strip().replace("\\", "/")).absolute()


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # The text is too long to be a file name.
        return False
