"""A table of raw cells, as every reader returns it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.blocks import Cells, as_series, cells_of
from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.frames import Opens, flat_frame
from mlknn_mlflow.schema.matching import Header
from mlknn_mlflow.wording import listed, nearest

NO_ROWS = "There are no rows of data. Give a table with a header and at least one row."


class NoRowsError(InputError):
    """The table has no rows. This is an error in a file, but only an empty batch in a request."""


@dataclass(frozen=True, eq=False)
class Table:
    names: list[str]
    """The names of all columns, in the order of the file."""
    dense: Mapping[str, Cells]
    """The cells as they were written, for all columns that are not in `matrix`."""
    index: pd.Index
    """The number of each row as the user sees it, which error messages quote."""
    matrix: sparse.csc_matrix | None = None
    """The sparse columns, in the order of `names`."""
    declared_labels: tuple[str, ...] = ()
    """The label columns, if the file says which they are."""
    declared_tags: tuple[str, ...] = ()
    """The tags that the file declares, whether or not any row has them."""
    named: bool = True
    lacks_header: bool = False
    """Whether a file that could have a header was read without one."""
    positional: bool = False
    """Whether the table is an array, whose columns are all features whatever they look like."""
    delimiter: str | None = None
    encoding: str | None = None
    open_ended: bool = False
    """Whether columns of zeros can be left out, as in LIBSVM files."""
    notes: tuple[str, ...] = ()
    folder: Path = field(default_factory=Path)
    """The folder that the paths of pictures are relative to."""

    @classmethod
    def of(cls, frame: pd.DataFrame, names: list[str] | None = None, **fields: Any) -> Self:
        """Make a table whose dense columns are those of a DataFrame."""
        dense = {str(name): cells_of(values) for name, values in frame.items()}
        return cls(names or list(map(str, frame)), dense, frame.index, **fields)

    def __post_init__(self) -> None:
        if len(self) == 0:
            raise InputError(NO_ROWS)
        repeated = [name for name, count in Counter(self.names).items() if count > 1]
        if repeated:
            raise InputError(f"Two columns are named {repeated[0]!r}. Rename or remove one.")

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    @cached_property
    def sparse_positions(self) -> dict[str, int]:
        sparse_names = (name for name in self.names if name not in self.dense)
        return {name: position for position, name in enumerate(sparse_names)}

    @cached_property
    def _header(self) -> Header:
        return Header(self.names)

    def find(self, name: str) -> str | None:
        """Return the column with this name, in any letter case."""
        return self._header.find(name)

    def require(self, name: str, purpose: str) -> str:
        found = self.find(name)
        if found is None:
            raise InputError(
                f"There is no column {name!r} {purpose}.{nearest(name, self.names)}\n"
                f"The columns are {listed(self.names, 12)}."
            )
        return found

    def cells(self, name: str) -> Cells:
        if self.matrix is None or name in self.dense:
            return self.dense[name]
        position = self.sparse_positions[name]
        entries = slice(*self.matrix.indptr[position : position + 2])
        values = np.zeros(len(self))
        values[self.matrix.indices[entries]] = self.matrix.data[entries]
        return values

    def column(self, name: str) -> pd.Series:
        return as_series(self.cells(name), self.index, name)

    @property
    def frame(self) -> pd.DataFrame:
        """The dense columns as a DataFrame, which is slow to make for a wide table."""
        return pd.DataFrame(
            {name: self.column(name) for name in self.dense}, self.index, copy=False
        )

    def select(self, names: Iterable[str]) -> pd.DataFrame:
        """Give those of these columns that the table has, under the names that were asked for."""
        found = {
            name: as_series(self.cells(found_name))
            for name in names
            if (found_name := self.find(name))
        }
        return pd.DataFrame(found, index=range(len(self)), copy=False)

    def with_columns(self, columns: Mapping[str, Cells]) -> Self:
        """Replace these dense columns, and add those that are new."""
        new = [name for name in columns if name not in self.dense]
        return replace(self, names=self.names + new, dense={**self.dense, **columns})

    def with_rows(self, is_kept: np.ndarray) -> Self:
        rows = np.flatnonzero(is_kept)
        dense = {name: cells.take(rows) for name, cells in self.dense.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, dense=dense, index=self.index[rows], matrix=matrix)

    def flattened(self, opens: Opens) -> Self:
        """Turn the objects within cells into columns of their own."""
        has_objects = any(
            isinstance(cells, np.ndarray) and cells.dtype == object for cells in self.dense.values()
        )
        if self.matrix is not None or not has_objects:
            return self
        flat = Table.of(flat_frame(self.frame, opens))
        return replace(self, names=flat.names, dense=flat.dense)

    @cached_property
    def empty_rows(self) -> np.ndarray:
        is_empty = np.full(len(self), self.matrix is None)
        for name in self.dense:
            if not is_empty.any():
                break
            values = self.column(name)
            is_empty[is_empty] = are_blank(values if is_empty.all() else values[is_empty])
        return is_empty

    def without_empty_rows(self) -> Self:
        return self.with_rows(~self.empty_rows) if self.empty_rows.any() else self


def is_empty(values: pd.Series) -> bool:
    if values.dtype == np.float64:
        return bool(np.isnan(values.to_numpy()).all())
    return all(are_blank(part).all() for part in (values.iloc[:1], values))


def are_blank(values: pd.Series) -> np.ndarray:
    if values.dtype == object:
        values = as_text(values.map(lambda cell: "x" if _is_filled_list(cell) else cell), marks=())
    if isinstance(values.dtype, pd.StringDtype):
        return (values.isna() | values.str.strip().isin(("", "[]", "{}"))).to_numpy()
    return values.isna().to_numpy()


def _is_filled_list(cell: object) -> bool:
    """Tell whether a cell is a non-empty list, without the cost of converting it to text."""
    return cell.size > 0 if isinstance(cell, np.ndarray) else isinstance(cell, list) and bool(cell)


def column_names(header: Iterable[object]) -> list[str]:
    return [str(cell).strip() or f"Unnamed: {position}" for position, cell in enumerate(header)]


def numbered(rows: Sequence[int] | np.ndarray, unit: str = "line") -> pd.Index:
    """Build an index of the line or row numbers that error messages show."""
    return pd.Index(rows, name=unit)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of the source before the message of any input error inside the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def notes_on(table: Table) -> list[str]:
    """Say what a reader had to assume."""
    no_header = (
        "The first row is data, so the columns are named x0, x1, … If not, give --header yes."
    )
    return [*table.notes, no_header] if table.lacks_header else list(table.notes)
