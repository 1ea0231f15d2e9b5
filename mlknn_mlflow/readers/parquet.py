"""Read one Parquet file, or a folder of parts as Spark, Dask and pyarrow write it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.limits import require_memory
from mlknn_mlflow.readers.memory import frame_table
from mlknn_mlflow.schema.table import NO_ROWS, Table
from mlknn_mlflow.wording import counted, listed

_PART_ROWS = 32_768

# Each column gets a buffer of this size. Without one, a whole row group is read at once.
_BUFFER_BYTES = 1 << 16
# Dask does not escape slashes, so a value extends to the next key.
_PARTITION = re.compile(r"([^/=]+)=(.*?)(?=/[^/=]+=|$)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}

ClassNames = dict[tuple[str, ...], list[str]]
"""The class names, by the name of a column and of the struct fields inside it."""


def read_parquet(path: Path | bytes) -> Table:
    dataset = survey(path)
    require_memory(sum(file.rows for file in dataset.files), len(dataset.schema), 8, "columns")
    parts = []
    for file in dataset.files:
        with open_file(file.source, file.name) as reader:
            parts.append(_conformed(reader.read(), file, 0, dataset.schema))
    return _table(pa.concat_tables(parts), dataset, 1)


def parquet_parts(path: Path) -> Iterator[Table]:
    dataset = survey(path)
    next_row = 1
    for file in dataset.files:
        first_row = next_row
        with open_file(file.source, file.name) as reader:
            for batch in reader.iter_batches(_PART_ROWS):
                cells = _conformed(pa.table(batch), file, next_row - first_row, dataset.schema)
                yield _table(cells, dataset, next_row)
                next_row += len(batch)


def _conformed(cells: pa.Table, file: File, passed: int, schema: pa.Schema) -> pa.Table:
    """Give a batch the columns and types of the whole table. `passed` rows precede the batch."""
    count = len(cells)
    columns = {
        name: pa.repeat(pa.scalar(value, pa.string()), count)
        for name, value in file.partitions.items()
    }
    columns |= {name: pa.array(ids[passed : passed + count]) for name, ids in file.counters.items()}
    columns |= dict(zip(cells.column_names, cells.columns, strict=True))
    filled = {name: values for name, values in columns.items() if values.null_count < count}
    conformed = [
        filled[name].cast(kind) if name in filled else pa.nulls(count, kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    ]
    return pa.table(conformed, schema=schema)


def _table(cells: pa.Table, dataset: Survey, first_row: int) -> Table:
    classes = {place[0] for place in dataset.class_names}
    with plain_errors():
        for position, column in enumerate(cells.schema):
            if column.name in classes or "decimal" in str(column.type):
                values = cells[position].combine_chunks()
                values = decoded(values, (column.name,), dataset.class_names)
                cells = cells.set_column(position, column.name, values)
        # A missing value would turn the column into floats, and long ids would lose digits.
        frame = cells.to_pandas(integer_object_nulls=True, maps_as_pydicts="strict")
    headers = (dataset.files[0].schema.pandas_metadata or {}).get("column_indexes", [])
    # This is an array without column names that pandas has saved.
    if [header["numpy_type"] for header in headers] == ["int64"]:
        frame = frame.rename(columns=lambda name: int(name) if name.isdecimal() else name)
    return replace(frame_table(frame, first_row), notes=dataset.notes)


@dataclass(frozen=True)
class File:
    source: Path | bytes
    name: str
    """The file's path inside the folder. It is empty for a single file."""
    rows: int
    schema: pa.Schema
    counters: dict[str, range] = field(default_factory=dict)
    """The range indices, of which pandas stores only the start and the end."""
    partitions: dict[str, str | None] = field(default_factory=dict)

    @property
    def types(self) -> dict[str, pa.DataType]:
        """The types in the table's order: the index, the stored columns, the partitions."""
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
            coerce_int96_timestamp_unit="us",  # Nanoseconds overflow after the year 2262.
        ) as reader,
    ):
        yield reader


def survey(path: Path | bytes) -> Survey:
    """Read the footers of all parts, so that the parts can be given the same columns and types."""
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
    for file, file_types in zip(files, types, strict=True):
        if extra := [name for name in file_types if name not in widest]:
            raise InputError(
                f"The files hold different tables: {file.name} has {listed(extra)}, and "
                f"{files[types.index(widest)].name} has not.\nGive one file, or a folder of parts."
            )
    if partial := [name for name in widest if any(name not in file_types for file_types in types)]:
        notes.append(f"Some files lack {listed(partial)}; these cells are missing in their rows.")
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
    # Hive gives its parts no file extension.
    with plain_errors(path.name), path.open("rb") as file:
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
    holders = [
        (file, file_types[name])
        for file, file_types in zip(files, types, strict=True)
        if name in file_types
    ]
    with suppress(pa.ArrowException):
        return _unified([kind for _, kind in holders])
    # A writer can only guess the type of a column that is empty in its part.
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
    # Together, the parts may have more categories than the index type of one part can hold.
    return pa.dictionary(pa.int32(), kind.value_type) if pa.types.is_dictionary(kind) else kind


def _has_values(file: File, name: str) -> bool:
    if name not in file.schema.names:
        return True
    with open_file(file.source, file.name) as reader:
        batches = reader.iter_batches(columns=[name])
        return any(batch[name].null_count < len(batch) for batch in batches)


def _common_class_names(files: list[File]) -> ClassNames:
    """Read the class names from the metadata. Hugging Face stores the classes as numbers."""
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


def find_class_names(
    feature: Any, place: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list]]:
    if isinstance(feature, list):
        for element in feature:
            yield from find_class_names(element, place)
    elif not isinstance(feature, dict):
        return
    elif not isinstance(feature.get("_type"), str):
        for name, inner in feature.items():
            yield from find_class_names(inner, (*place, name))
    elif feature["_type"] != "ClassLabel":
        yield from find_class_names(feature.get("feature"), place)
    elif feature.get("names"):
        yield place, list(map(str, feature["names"]))


def decoded(values: pa.Array, place: tuple[str, ...], class_names: ClassNames) -> pa.Array:
    """Convert decimals to numbers and class codes to names, also inside lists and structs."""
    kind = values.type
    if pa.types.is_decimal(kind):
        return _decimal_numbers(values)
    if pa.types.is_integer(kind) and place in class_names:
        return _named_classes(values, place[0], class_names[place])
    if pa.types.is_struct(kind):
        names = [inner.name for inner in kind]
        fields = [
            decoded(inner, (*place, name), class_names)
            for name, inner in zip(names, values.flatten(), strict=True)
        ]
        return pa.StructArray.from_arrays(fields, names, mask=values.is_null())
    if pa.types.is_map(kind):
        pairs = values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        pairs = decoded(pairs, place, class_names)
        keys, items = pairs.values.flatten()
        return pa.MapArray.from_arrays(pairs.offsets, keys, items, mask=values.is_null())
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        offsets = np.cumulative_sum(values.value_lengths().fill_null(0), include_initial=True)
        elements = decoded(values.flatten(), place, class_names)
        return pa.ListArray.from_arrays(offsets, elements, mask=values.is_null())
    return values


def _decimal_numbers(values: pa.Array) -> pa.Array:
    if values.type.scale > 0:  # A direct cast turns 0.3 into 0.30000000000000004.
        return values.cast(pa.string()).cast(pa.float64())
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:  # Ids that are too long for any integer type keep their digits as text.
        return values.cast(pa.string())


def _named_classes(codes: pa.Array, column: str, names: list[str]) -> pa.Array:
    codes = codes.cast(pa.int64())
    unknown = [code for code in codes.unique().drop_null().tolist() if not -1 <= code < len(names)]
    if unknown:
        raise InputError(
            f"Column {column!r} has the class {unknown[0]}, but the file names only the classes "
            f"0 to {len(names) - 1}.\nSave it again with a name for every class."
        )
    return pa.array(names).take(pc.if_else(pc.equal(codes, -1), None, codes))
