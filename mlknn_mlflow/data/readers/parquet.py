"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from mlknn_mlflow.data.limits import require_memory
from mlknn_mlflow.data.readers.memory import frame_table
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError

_PART_ROWS = 32_768
_BUFFER_BYTES = 1 << 16  # for each column; without it a whole row group is read at once


def read_parquet(content: bytes) -> Table:
    with _plain_errors():
        file = ParquetFile(BytesIO(content))
        require_memory(file.metadata.num_rows, file.metadata.num_columns, 8, "columns")
        return _table(file, file.read(), 0)


def parquet_parts(path: Path) -> Iterator[Table]:
    passed = 0
    with _plain_errors(), ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        for batch in file.iter_batches(_PART_ROWS):
            yield _table(file, pa.Table.from_batches([batch]), passed)
            passed += len(batch)


def _table(file: ParquetFile, cells: pa.Table, passed: int) -> Table:
    # As floats, long ids beside a gap would lose their last digits.
    frame = cells.flatten().to_pandas(integer_object_nulls=True)
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):  # pandas stores only the ends of ids that count up
            ids = pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
            if len(ids) == file.metadata.num_rows:
                frame.index = ids[passed : passed + len(frame)]
    return frame_table(frame, first_row=passed + 1)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read it as Parquet ({error}).\nSave it again.") from None
