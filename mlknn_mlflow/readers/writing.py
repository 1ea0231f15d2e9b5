"""Write the output of `predict` and `audit` atomically, and never over an unrelated file."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers.options import user_path

_FORMULA = r"\s*[=+\-@]|[\t\r]"
_SIGNED_NUMBER = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
_STANDARD_OUTPUT = 1
_HEADERS = {  # In these patterns, a NUL character precedes each column name.
    "predict": r"\0labels\0scores(\0review\0novelty)?(\0p_[^\0]*)*(\0neighbors(\0reasons)?)?$",
    "audit": r"^\0row\0id\0label\0given\0score\0neighbors$",
}

Part = tuple[pd.DataFrame, Mapping[str, Any]]
"""The id columns of some rows, and the columns of their answers."""


class Format(NamedTuple):
    write: Callable[[Iterable[Part], IO[bytes]], None]
    read_header: Callable[[IO[bytes]], Iterable[str]]
    holds_lists: bool


class Output(NamedTuple):
    path: Path | None
    """The output file, or None for standard output."""
    format: Format

    def write(self, parts: Iterable[Part]) -> None:
        with _plain_errors(self.path), _opened(self.path) as file:
            self.format.write(map(_with_distinct_names, parts), file)
            file.flush()


def choose_output(path: Path | None, input_path: Path, command: str = "predict") -> Output:
    """Check the output path. Refuse one that cannot be written, or that holds other content."""
    if path is None:
        return Output(None, _CSV)
    path, input_path = user_path(path), user_path(input_path)
    with _plain_errors(path):
        if path.is_file() and input_path.exists() and path.samefile(input_path):
            raise InputError(f"--output would replace the input, {path}. Choose another file.")
        if path.is_dir():
            raise InputError(f"--output {path} is a folder. Give a file, such as {path}/out.csv.")
        format = _FORMATS.get(path.suffix.lower())
        if path.exists() and os.path.samestat(path.stat(), os.fstat(_STANDARD_OUTPUT)):
            return Output(None, format or _CSV)  # The shell may have opened a file for appending.
        if _is_stream(path):
            return Output(path, format or _CSV)
        if path.exists() and not _is_replaceable(path, format, _HEADERS[command]):
            raise InputError(
                f"--output would replace {path}, which is not an earlier output of {command}.\n"
                "Choose another file, or remove this one first."
            )
        if format is None:
            raise InputError(
                f"--output {path}: {command} does not write {path.suffix} files.\n"
                f"Choose one of these endings: {', '.join(filter(None, _FORMATS))}."
            )
        TemporaryFile(dir=_target(path).parent).close()
    return Output(path, format)


def _is_replaceable(path: Path, format: Format | None, header: str) -> bool:
    if path.is_file() and not path.stat().st_size:
        return True
    with path.open("r+b") as file:  # Opening for writing shows whether the file is write-protected.
        try:
            names = list(format.read_header(file)) if format else []
        except ValueError, OSError:
            return False
    return bool(re.search(header, "\0".join(["", *names])))


def _with_distinct_names(part: Part) -> Part:
    ids, answers = part
    for name in answers:
        distinct = name
        while distinct in ids:
            distinct = f"input_{distinct}"
        ids = ids.rename(columns={name: distinct})
    return ids, answers


def _write_delimited(parts: Iterable[Part], file: IO[bytes], separator: str) -> None:
    for place, (ids, answers) in enumerate(parts):
        frame = pd.concat([ids, pd.DataFrame(answers, index=ids.index)], axis=1)
        header = place == 0 and _defused(frame.columns.to_series()).tolist()
        frame = frame.apply(_defused)
        text = frame.to_csv(sep=separator, index=False, header=header, lineterminator="\n")
        file.write(text.encode())


def _defused(values: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if values.dtype.kind != "O":
        return values
    text = values.astype("str")
    risky = text.str.match(_FORMULA)
    if not risky.any():
        return text
    return text.mask(risky & ~text.str.fullmatch(_SIGNED_NUMBER), "'" + text)


def _write_json_lines(parts: Iterable[Part], file: IO[bytes]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for table in map(_as_arrow, parts):
        file.write("".join(f"{encode(row)}\n" for row in table.to_pylist()).encode())


def _write_parquet(parts: Iterable[Part], file: IO[bytes]) -> None:
    tables = map(_as_arrow, parts)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _as_arrow(part: Part) -> pa.Table:
    ids, answers = part
    return pa.table({**{name: pa.array(ids[name], pa.string()) for name in ids}, **answers})


def _delimited(separator: str) -> Format:
    return Format(
        partial(_write_delimited, separator=separator),
        lambda file: pd.read_csv(file, sep=separator, nrows=0).columns,
        holds_lists=False,
    )


def _json_keys(file: IO[bytes]) -> Iterable[str]:
    row = json.loads(file.readline())
    return row if isinstance(row, dict) else ()


_CSV = _delimited(",")
_JSON_LINES = Format(_write_json_lines, _json_keys, holds_lists=True)
_PARQUET = Format(_write_parquet, lambda file: pq.read_schema(file).names, holds_lists=True)
_FORMATS = {
    "": _CSV,
    ".csv": _CSV,
    ".txt": _CSV,
    ".tsv": _delimited("\t"),
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".parquet": _PARQUET,
    ".pq": _PARQUET,
}


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[bytes]]:
    if path is None:
        yield sys.stdout.buffer
    else:
        with path.open("wb") if _is_stream(path) else _replacing(_target(path)) as file:
            yield file


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _plain_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # The reader has stopped, as `head` does.
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {path or 'standard output'} ({error.strerror or error}).\n"
            "Choose a place that exists, may be written to, and has room."
        ) from None
