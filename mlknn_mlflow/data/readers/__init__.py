"""One reader for each file format, chosen by the file's name."""

import lzma
import re
import zlib
from pathlib import Path
from zipfile import BadZipFile

from pandas.io.common import get_handle

from mlknn_mlflow.data import limits
from mlknn_mlflow.data.readers.arff import read_arff
from mlknn_mlflow.data.readers.delimited import read_delimited
from mlknn_mlflow.data.readers.excel import read_excel
from mlknn_mlflow.data.readers.jsonl import read_json
from mlknn_mlflow.data.readers.libsvm import looks_like_libsvm, read_libsvm
from mlknn_mlflow.data.readers.parquet import read_parquet
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError

_COMPRESSION = re.compile(r"\.(gz|bz2|xz|zip)$", re.IGNORECASE)
_BINARY_READERS = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
}
_CHUNK_BYTES = 1 << 24


def unpacked_name(path: Path) -> Path:
    return Path(_COMPRESSION.sub("", path.name))


def read_file(path: Path) -> Table:
    suffix = unpacked_name(path).suffix.lower()
    content = _read_bytes(path)
    if suffix in _BINARY_READERS:
        return _BINARY_READERS[suffix](content)
    text = _decode(content)
    del content
    if suffix == ".arff":
        return read_arff(path, text)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json(text)
    if suffix in (".svm", ".libsvm", ".svmlight") or looks_like_libsvm(text):
        return read_libsvm(text)
    return read_delimited(text)


def _read_bytes(path: Path) -> bytes:
    chunks: list[bytes] = []
    try:
        limits.require_file_size(path.stat().st_size)
        with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as opened:
            while chunk := opened.handle.read(_CHUNK_BYTES):
                chunks.append(chunk)
                limits.require_file_size(sum(map(len, chunks)))
    except InputError:
        raise
    except (OSError, EOFError, ValueError, BadZipFile, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read it ({reason}).\nGive one complete file.") from None
    if not chunks:
        raise InputError("The file is empty. Give a table with a header and at least one row.")
    return b"".join(chunks)


def _decode(content: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text[:4096]:
        raise InputError(
            "This is not text in a known encoding.\n"
            "Save it as CSV in UTF-8, or give it its right ending, such as .xlsx or .parquet."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
