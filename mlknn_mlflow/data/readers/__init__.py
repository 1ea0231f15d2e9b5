"""One reader for each file format, chosen by the file's name."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from mlknn_mlflow.data import limits
from mlknn_mlflow.data.readers.arff import read_arff
from mlknn_mlflow.data.readers.delimited import read_delimited
from mlknn_mlflow.data.readers.excel import read_excel
from mlknn_mlflow.data.readers.jsonl import read_json
from mlknn_mlflow.data.readers.large_csv import large_csv_parts, read_large_csv
from mlknn_mlflow.data.readers.libsvm import looks_like_libsvm, read_libsvm
from mlknn_mlflow.data.readers.parquet import parquet_parts, read_parquet
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError

_BINARY_READERS = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
}
_CHUNK_BYTES = 1 << 24
_LARGE_BYTES = 1 << 23
_HEAD_BYTES = 1 << 19


def _open_zipped(path: Path, mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:  # macOS adds a folder of its own to every archive
        files = [f for f in archive.infolist() if not (f.is_dir() or "__MACOSX" in f.filename)]
        if len(files) != 1 or files[0].flag_bits & 1:
            raise InputError("Cannot unpack it: it must hold one file, without a password.")
        return archive.open(files[0])


_UNPACKERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


def unpacked_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() in _UNPACKERS else path.name)


def read_file(path: Path) -> Table:
    with _plain_errors():
        limits.require_file_size(path.stat().st_size)
        return _try_large_csv(path) or _read_whole(path)


def read_in_parts(path: Path) -> Iterator[Table]:
    """Parquet and large, regular CSV part by part, so that memory stays flat; the rest whole."""
    next_line = 0
    with _plain_errors():
        if _BINARY_READERS.get(path.suffix.lower()) is read_parquet:
            yield from parquet_parts(path)
            return
        if head := _large_csv_head(path):
            with _open(path) as file:
                for part in large_csv_parts(file, head):
                    if part is None:
                        break
                    next_line = part.frame.index[-1] + 1
                    yield part
                else:
                    return
    whole = read_file(path)
    if not next_line:
        yield whole
    elif (rest := whole.frame.index >= next_line).any():
        yield whole.with_rows(rest)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, BadZipFile, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read it ({reason}).\nGive one complete file.") from None


def _open(path: Path) -> Any:
    return _UNPACKERS.get(path.suffix.lower(), open)(path, "rb")


def _try_large_csv(path: Path) -> Table | None:
    head = None if path.suffix.lower() in _UNPACKERS else _large_csv_head(path)
    return read_large_csv(path, head) if head else None


def _large_csv_head(path: Path) -> str | None:
    is_csv = unpacked_name(path).suffix.lower() in (".csv", ".tsv")
    if not is_csv or path.stat().st_size < _LARGE_BYTES:
        return None
    with _open(path) as file:
        start = file.read(_HEAD_BYTES)
    head, encoding = _decode(start[: start.rfind(b"\n") + 1])
    return head if encoding == "utf-8" else None


def _read_whole(path: Path) -> Table:
    suffix = unpacked_name(path).suffix.lower()
    if suffix in _BINARY_READERS:
        return _BINARY_READERS[suffix](_read_bytes(path))
    text, _ = _decode(_read_bytes(path))
    if text.count("\0", 0, 4096) > 3:
        raise InputError(
            "This is not text in a known encoding.\n"
            "Save it as CSV in UTF-8, or give it its right ending, such as .xlsx or .parquet."
        )
    if suffix == ".arff":
        return read_arff(path, text)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json(text)
    if suffix in (".svm", ".libsvm", ".svmlight") or looks_like_libsvm(text):
        return read_libsvm(text)
    return read_delimited(text)


def _read_bytes(path: Path) -> bytes:
    chunks: list[bytes] = []
    with _open(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            chunks.append(chunk)
            limits.require_file_size(sum(map(len, chunks)))
    if not chunks:
        raise InputError("The file is empty. Give a table with a header and at least one row.")
    return b"".join(chunks)


def _decode(content: bytes) -> tuple[str, str | None]:
    """The text, with plain line ends, and the encoding that it had."""
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text = (decoded.unicode_markup or "").replace("\r\n", "\n").replace("\r", "\n")
    return text, decoded.original_encoding
