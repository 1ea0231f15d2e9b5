"""Parquet."""

from io import BytesIO

import pyarrow as pa

from mlknn_mlflow.data.limits import require_memory
from mlknn_mlflow.data.readers.memory import frame_table
from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError


def read_parquet(content: bytes) -> Table:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(BytesIO(content))
        require_memory(file.metadata.num_rows, file.metadata.num_columns, 8, "columns")
        cells = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read it as Parquet ({error}).\nSave it again.") from None
    # As floats, long ids beside a gap would lose their last digits.
    return frame_table(cells.flatten().to_pandas(integer_object_nulls=True))
