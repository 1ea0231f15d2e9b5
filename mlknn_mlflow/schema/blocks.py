"""Many columns as one long series of cells.

A call to pandas costs about as much for one cell as for ten thousand. So a wide table, or a request
of one row, is only fast if a rule runs once for all its columns, and not once for each.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from mlknn_mlflow.schema.cells import as_arrow, from_arrow
from mlknn_mlflow.threads import run_parallel

type Cells = pa.ChunkedArray | ExtensionArray | np.ndarray
"""One column, without the overhead of a Series. Text is an Arrow array."""

_CELLS_PER_BLOCK = 500_000  # A longer column is a block by itself, and is not copied.


@dataclass(frozen=True, eq=False)
class Block:
    """Columns of one length and one storage type, laid end to end."""

    positions: list[int]
    """Where these columns are among those that were given."""
    cells: pd.Series

    @property
    def is_text(self) -> bool:
        return isinstance(self.cells.dtype, pd.StringDtype)

    def by_column(self, values: np.ndarray) -> np.ndarray:
        """Reshape one value for each cell to (columns, rows)."""
        return values.reshape(len(self.positions), len(values) // len(self.positions))

    @cached_property
    def distinct(self) -> tuple[np.ndarray, pd.Series]:
        """Each cell's code, of shape (columns, rows), and the value that each code stands for."""
        if self.cells.dtype == object:  # Lists cannot be hashed, and 1 is not the same as True.
            return self.by_column(np.arange(len(self.cells))), self.cells
        if not self.is_text:
            codes, values = pd.factorize(self.cells, use_na_sentinel=False)
            return self.by_column(codes), pd.Series(values)
        encoded = pc.dictionary_encode(as_arrow(self.cells.array), "encode")
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        return self.by_column(encoded.indices.to_numpy()), pd.Series(from_arrow(encoded.dictionary))


def map_blocks[Result](
    function: Callable[[Block], Result],
    columns: Sequence[Cells],
    keys: Sequence[Hashable] | None = None,
) -> list[Result]:
    """Call a function on blocks that cover the columns. Only columns of one key share a block."""
    groups = defaultdict(list)
    for position, cells in enumerate(columns):
        groups[keys[position] if keys else None, _storage(cells)].append(position)
    n_rows = max(len(columns[0]), 1) if columns else 1
    width = max(_CELLS_PER_BLOCK // n_rows, 1)
    batches = [
        group[at : at + width] for group in groups.values() for at in range(0, len(group), width)
    ]

    def call(positions: list[int]) -> Result:
        return function(Block(positions, _end_to_end([columns[at] for at in positions])))

    is_large = n_rows * len(columns) > _CELLS_PER_BLOCK
    return run_parallel(call, batches) if is_large else list(map(call, batches))


def factorize_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number non-negative integers in ascending order, as `pandas.factorize` does with `sort`.

    A table of all possible keys is several times faster than hashing, where it is small.
    """
    if keys.max(initial=0) > len(keys):
        return pd.factorize(keys, sort=True)
    is_used = np.bincount(keys) > 0
    return (np.cumsum(is_used) - 1)[keys], np.flatnonzero(is_used)


def cells_of(values: pd.Series) -> Cells:
    dtype = values.dtype
    if isinstance(dtype, pd.StringDtype):
        text = as_arrow(values.array)
        return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])
    is_plain = isinstance(dtype, np.dtype | pd.SparseDtype) and dtype.kind not in "mM"
    return values.to_numpy() if is_plain else values.array


def as_series(cells: Cells, index: pd.Index | None = None, name: str | None = None) -> pd.Series:
    if isinstance(cells, pa.ChunkedArray):
        cells = from_arrow(cells)
    return pd.Series(cells, index, cells.dtype, name, copy=False)


def _storage(cells: Cells) -> Hashable:
    if isinstance(cells, pd.Categorical):
        return "words" if _are_words(cells) else id(cells)
    return "text" if isinstance(cells, pa.ChunkedArray) else cells.dtype


def _are_words(cells: Cells) -> bool:
    return isinstance(cells, pd.Categorical) and isinstance(cells.categories.dtype, pd.StringDtype)


def _end_to_end(columns: list[Any]) -> pd.Series:
    if _are_words(columns[0]):
        parts = [
            as_arrow(cells.categories.array).take(pa.array(cells.codes, mask=cells.codes < 0))
            for cells in columns
        ]
        return as_series(pa.chunked_array([pa.concat_arrays(parts)]))
    if len(columns) == 1:
        return as_series(columns[0])
    if isinstance(columns[0], pa.ChunkedArray):
        chunks = [chunk for cells in columns for chunk in cells.chunks]
        return as_series(pa.chunked_array([pa.concat_arrays(chunks or [as_arrow([])])]))
    if isinstance(columns[0], np.ndarray):
        return as_series(np.concatenate(columns))
    return pd.concat(map(as_series, columns), ignore_index=True)
