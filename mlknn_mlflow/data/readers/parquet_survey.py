"""What the footers of one or more Parquet files say about the table that they hold together."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from mlknn_mlflow.data.readers.parquet_values import ClassNames, find_class_names
from mlknn_mlflow.data.table import NO_ROWS
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.wording import counted, listed

_BUFFER_BYTES = 1 << 16  # for each column; without it a whole row group is read at once
# Dask does not escape a slash, so a value runs up to the next key.
_PARTITION = re.compile(r"([^/=]+)=(.*?)(?=/[^/=]+=|$)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


@dataclass(frozen=True)
class File:
    source: Path | bytes
    name: str
    """Its path within the folder; empty for a file on its own."""
    rows: int
    schema: pa.Schema
    counters: dict[str, range] = field(default_factory=dict)
    """Ids that count up, of which pandas stores only the ends."""
    partitions: dict[str, str | None] = field(default_factory=dict)

    @property
    def types(self) -> dict[str, pa.DataType]:
        """In the order of the table: the index, the stored columns, the partitions."""
        stored = dict(zip(self.schema.names, self.schema.types, strict=True))
        index = [name for name in _index_columns(self.schema) if isinstance(name, str)]
        types = {name: stored[name] for name in index if name in stored}
        types |= dict.fromkeys(self.counters, pa.int64()) | stored
        types |= {name: pa.string() for name in self.partitions if name not in types}
        return {name: kind for name, kind in types.items() if not _UNNAMED_INDEX.fullmatch(name)}


@dataclass(frozen=True)
class Survey:
    files: list[File]
    schema: pa.Schema
    class_names: ClassNames
    notes: tuple[str, ...]


@contextmanager
def plain_errors(name: str = "") -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, json.JSONDecodeError) as error:
        problem = f"Cannot read {name or 'it'} as Parquet ({error})"
        raise InputError(f"{problem}.\nSave it again.") from None


@contextmanager
def open_file(source: Path | bytes, name: str) -> Iterator[ParquetFile]:
    with (
        plain_errors(name),
        ParquetFile(
            BytesIO(source) if isinstance(source, bytes) else source,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # nanoseconds wrap around after the year 2262
        ) as reader,
    ):
        yield reader


def survey(path: Path | bytes) -> Survey:
    """What the footers say, so that all parts can be given the same columns and types."""
    notes = []
    if isinstance(path, Path) and path.is_dir():
        files = [_describe(path / name, name) for name in _part_names(path)]
        names = listed([file.name for file in files], 3)
        notes.append(f"Read {counted(len(files), 'Parquet file')} as one table: {names}.")
    else:
        files = [_describe(path, "")]
    files = [file for file in files if file.rows]
    if not files:
        raise InputError(NO_ROWS)
    types = [file.types for file in files]
    widest = max(types, key=len)
    for file, own in zip(files, types, strict=True):
        if extra := [name for name in own if name not in widest]:
            raise InputError(
                f"The files hold different tables: {file.name} has {listed(extra)}, and "
                f"{files[types.index(widest)].name} has not.\nGive one file, or a folder of parts."
            )
    if partial := [name for name in widest if any(name not in own for own in types)]:
        notes.append(f"Some files lack {listed(partial)}; their rows have gaps there.")
    schema = pa.schema({name: _common_type(name, files, types) for name in widest})
    return Survey(files, schema, _common_class_names(files), tuple(notes))


def _part_names(folder: Path) -> list[str]:
    for pattern, kind in _TABLE_LOGS.items():
        if any(folder.glob(pattern)):
            raise InputError(
                f"This {kind} table may keep deleted and outdated rows in its files.\n"
                "Export its current rows as Parquet."
            )
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    names = [
        path.as_posix()
        for path in paths
        if not any(map(_is_hidden, path.parts)) and _is_parquet(folder / path)
    ]
    if not names:
        raise InputError(
            "This folder holds no Parquet files.\nGive one file, or a folder of Parquet parts."
        )
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    with plain_errors(path.name), path.open("rb") as file:  # Hive gives its parts no ending
        return file.read(4) == b"PAR1"


def _describe(source: Path | bytes, name: str) -> File:
    with open_file(source, name) as reader:
        rows, schema = reader.metadata.num_rows, reader.schema_arrow
        ranges = [index for index in _index_columns(schema) if isinstance(index, dict)]
    if repeated := [name for name in schema.names if schema.get_field_index(name) < 0]:
        raise InputError(f"Two columns are named {repeated[0]!r}. Rename or remove one.")
    counters = {
        str(index["name"]): ids
        for index in ranges
        if len(ids := range(index["start"], index["stop"], index["step"])) == rows
        and index["name"] not in (None, *schema.names)
    }
    partitions = {
        unquote(key): None if value == _NULL_PARTITION else unquote(value)
        for key, value in _PARTITION.findall(name.rpartition("/")[0])
    }
    return File(source, name, rows, schema, counters, partitions)


def _index_columns(schema: pa.Schema) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def _common_type(name: str, files: list[File], types: list[dict]) -> pa.DataType:
    holders = [(file, own[name]) for file, own in zip(files, types, strict=True) if name in own]
    with suppress(pa.ArrowException):
        return _unified([kind for _, kind in holders])
    # A writer has to guess the type of a column that is empty in its part.
    filled = {
        kind.value_type if pa.types.is_dictionary(kind) else kind: file.name
        for file, kind in holders
        if _has_values(file, name)
    }
    with suppress(pa.ArrowException):
        return _unified([pa.null(), *filled])
    found = " but ".join(f"{kind} in {file}" for kind, file in filled.items())
    raise InputError(f"Column {name!r} is {found}.\nSave it with one type in all files.")


def _unified(kinds: list[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema({"column": kind}) for kind in dict.fromkeys(kinds)]
    [kind] = pa.unify_schemas(schemas, promote_options="permissive").types
    # Together, the parts may have more categories than the codes of one can count.
    return pa.dictionary(pa.int32(), kind.value_type) if pa.types.is_dictionary(kind) else kind


def _has_values(file: File, name: str) -> bool:
    if name not in file.schema.names:
        return True
    with open_file(file.source, file.name) as reader:
        batches = reader.iter_batches(columns=[name])
        return any(batch[name].null_count < len(batch) for batch in batches)


def _common_class_names(files: list[File]) -> ClassNames:
    """Hugging Face stores classes as numbers, and their names in the metadata."""
    common: ClassNames = {}
    for file in files:
        with plain_errors(file.name):
            metadata = json.loads((file.schema.metadata or {}).get(b"huggingface", "{}"))
        for place, names in find_class_names(metadata.get("info", {}).get("features"), ()):
            if common.setdefault(place, names) != names:
                raise InputError(
                    f"Column {place[0]!r} has other class names in {file.name} than in the files "
                    "before it.\nGive the parts of one data set."
                )
    return common
