"""Open a file, and choose its reader by the file's name or content."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from mlknn_mlflow import limits
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers.arrays import read_mat, read_npz
from mlknn_mlflow.readers.decoding import BLOCK_BYTES, Text
from mlknn_mlflow.readers.delimited import delimited_parts, read_delimited
from mlknn_mlflow.readers.excel import read_excel
from mlknn_mlflow.readers.fasttext import looks_like_fasttext, read_fasttext
from mlknn_mlflow.readers.jsonl import read_json
from mlknn_mlflow.readers.libsvm import looks_like_libsvm, read_libsvm
from mlknn_mlflow.readers.options import Reading
from mlknn_mlflow.readers.parquet import parquet_parts, read_parquet
from mlknn_mlflow.schema.matching import name_key
from mlknn_mlflow.schema.table import Table

_PARQUET = (".parquet", ".pq")
_BINARY_READERS: dict[str, Callable[[bytes, Reading], Table]] = {
    **dict.fromkeys(_PARQUET, lambda content, _: read_parquet(content)),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
    ".mat": lambda content, _: read_mat(content),
    ".npz": lambda content, _: read_npz(content),
}
_FIRST_BYTES = 100_000


def _open_zipped(path: Path, mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:  # macOS adds its own folder to every archive.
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


def read_file(path: Path, reading: Reading | None = None) -> Table:
    [table] = _read(path, reading or Reading(), in_parts=False)
    return replace(table, folder=path.parent)


def read_in_parts(path: Path, reading: Reading) -> Iterator[Table]:
    """Read CSV and Parquet files in parts to bound the memory, and other formats whole."""
    return (replace(part, folder=path.parent) for part in _read(path, reading, in_parts=True))


def _read(path: Path, reading: Reading, in_parts: bool) -> Iterator[Table]:
    suffix = unpacked_name(path).suffix.lower()
    with _plain_errors():
        if path.is_dir() or path.suffix.lower() in _PARQUET:
            yield from parquet_parts(path) if in_parts else [read_parquet(path)]
            return
        if not in_parts:
            limits.require_file_size(path.stat().st_size)
        with _UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file:
            if suffix in _BINARY_READERS:
                content = b"".join(_limited(iter(partial(file.read, BLOCK_BYTES), b"")))
                yield _BINARY_READERS[suffix](content, reading)
                return
            text = Text(file, reading)
            for table in _read_text(path, iter(text), reading, in_parts):
                yield replace(table, encoding=text.encoding, notes=(*text.notes, *table.notes))


def _read_text(
    path: Path, blocks: Iterator[bytes], reading: Reading, in_parts: bool
) -> Iterator[Table]:
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    if reader := _text_reader(path, first[:_FIRST_BYTES].decode(errors="ignore"), reading):
        yield reader(b"".join(_limited(blocks)).decode())
    elif in_parts:
        yield from delimited_parts(blocks, reading)
    else:
        yield read_delimited(_limited(blocks), reading)


def _text_reader(path: Path, start: str, reading: Reading) -> Callable[[str], Table] | None:
    """Choose the reader for a text file, or return None for CSV."""
    suffix = unpacked_name(path).suffix.lower()
    if suffix == ".arff":
        # This import is late because liac-arff is not installed where a model is served.
        from mlknn_mlflow.readers.arff import read_arff

        return partial(read_arff, path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return read_json
    if suffix in (".svm", ".libsvm", ".svmlight"):
        return read_libsvm
    if looks_like_fasttext(start) or (suffix not in (".csv", ".tsv") and _is_texts(start, reading)):
        return read_fasttext
    takes_numbers = not reading.schema or all(each.is_numeric for each in reading.schema.features)
    return read_libsvm if takes_numbers and looks_like_libsvm(start) else None


def _is_texts(start: str, reading: Reading) -> bool:
    """Tell whether the file is plain lines of text, for a model trained on a fastText file."""
    schema = reading.schema
    if not schema or schema.feature_names != ["text"] or schema.delimiter or reading.header:
        return False
    return "text" not in map(name_key, re.split('[\t;,|"]', start.partition("\n")[0]))


def _limited(blocks: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        size += len(block)
        limits.require_file_size(size)
        yield block


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, BadZipFile, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read it ({reason}).\nGive one complete file.") from None
