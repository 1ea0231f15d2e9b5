"""Parquet: one file, or a folder of parts as Spark, Dask and pyarrow write it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from mlknn_mlflow.data.readers.memory import frame_table
from mlknn_mlflow.data.readers.parquet_survey import File, Survey, open_file, plain_errors, survey
from mlknn_mlflow.data.readers.parquet_values import decoded
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.limits import require_memory

_PART_ROWS = 32_768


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
    """The rows that follow the first `passed` of the file, with the columns of the whole."""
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
        # As floats, long ids beside a gap would lose their last digits.
        frame = cells.to_pandas(integer_object_nulls=True, maps_as_pydicts="strict")
    headers = (dataset.files[0].schema.pandas_metadata or {}).get("column_indexes", [])
    if [header["numpy_type"] for header in headers] == ["int64"]:  # an array, saved by pandas
        frame = frame.rename(columns=lambda name: int(name) if name.isdecimal() else name)
    return replace(frame_table(frame, first_row), notes=dataset.notes)
