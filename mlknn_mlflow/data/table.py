"""What every reader returns: named columns of raw cells."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.matching import Header
from mlknn_mlflow.schema.nested import Opens, flat_frame
from mlknn_mlflow.threads import run_parallel
from mlknn_mlflow.wording import listed, nearest

NO_ROWS = "There are no rows of data. Give a table with a header and at least one row."
_FEWEST_ROWS_FOR_THREADS = 5_000


class NoRowsError(InputError):
    """A mistake in a file, but just an empty batch in a request."""


@dataclass(frozen=True, eq=False)
class Table:
    names: list[str]
    """All columns, in the file's order."""
    frame: pd.DataFrame
    """The dense columns, as written. Its index numbers the rows as the user sees them."""
    matrix: sparse.csc_matrix | None = None
    """The columns that `frame` lacks, in the order of `names`."""
    declared_labels: tuple[str, ...] = ()
    """The label columns, where the file says which they are."""
    declared_tags: tuple[str, ...] = ()
    """The tags that the file announces, whether or not a row has them."""
    named: bool = True
    positional: bool = False
    """An array, whose columns are all features, whatever they look like."""
    delimiter: str | None = None
    encoding: str | None = None
    open_ended: bool = False
    """Columns of zeros go unmentioned, as in LIBSVM."""
    notes: tuple[str, ...] = ()
    folder: Path = field(default_factory=Path)
    """Where the paths of pictures start."""
    parsed: Mapping[str, Any] = field(default_factory=dict)
    """Typed arrays that stand in for columns of `frame`, which is slow to rebuild if it is wide."""

    def __post_init__(self) -> None:
        if len(self.frame) == 0:
            raise InputError(NO_ROWS)
        repeated = [name for name, count in Counter(self.names).items() if count > 1]
        if repeated:
            raise InputError(f"Two columns are named {repeated[0]!r}. Rename or remove one.")

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    @cached_property
    def sparse_positions(self) -> dict[str, int]:
        dense = set(self.frame.columns.tolist())
        return {name: i for i, name in enumerate(n for n in self.names if n not in dense)}

    @cached_property
    def _header(self) -> Header:
        return Header(self.names)

    def find(self, name: str) -> str | None:
        """The column of that name, in any letter case."""
        return self._header.find(name)

    def require(self, name: str, purpose: str) -> str:
        found = self.find(name)
        if found is None:
            raise InputError(
                f"There is no column {name!r} {purpose}.{nearest(name, self.names)}\n"
                f"The columns are {listed(self.names, 12)}."
            )
        return found

    def written(self, name: str) -> pd.Series:
        """Made anew each time, since keeping thousands slows Python's garbage collector."""
        if name in self.parsed:
            return pd.Series(self.parsed[name], self.frame.index, name=name, copy=False)
        if self.matrix is None or name not in self.sparse_positions:
            values = self.frame[name]
            return values.sparse.to_dense() if isinstance(values.dtype, pd.SparseDtype) else values
        position = self.sparse_positions[name]
        entries = slice(*self.matrix.indptr[position : position + 2])
        values = np.zeros(len(self))
        values[self.matrix.indices[entries]] = self.matrix.data[entries]
        return pd.Series(values, index=self.frame.index, name=name)

    def for_columns[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """On all cores, unless the columns are so short that threads would only take turns."""
        are_long = len(self) >= _FEWEST_ROWS_FOR_THREADS
        return run_parallel(function, items) if are_long else list(map(function, items))

    def flattened(self, opens: Opens) -> Self:
        frame = self.frame if self.matrix is not None else flat_frame(self.frame, opens)
        return self if frame is self.frame else replace(self, names=list(frame), frame=frame)

    @cached_property
    def empty_rows(self) -> np.ndarray:
        empty = np.full(len(self), self.matrix is None)
        for name in self.frame:
            if not empty.any():
                break
            values = self.written(name)
            empty[empty] = _is_blank(values if empty.all() else values[empty])
        return empty

    def without_empty_rows(self) -> Self:
        empty = self.empty_rows
        return self.with_rows(~empty) if empty.any() else self

    def with_rows(self, kept: np.ndarray) -> Self:
        matrix = None if self.matrix is None else self.matrix[kept]
        parsed = {name: cells[kept] for name, cells in self.parsed.items()}
        return replace(self, frame=self.frame[kept], matrix=matrix, parsed=parsed)


def is_empty(values: pd.Series) -> bool:
    if values.dtype == np.float64:
        return bool(np.isnan(values.to_numpy()).all())
    return all(_is_blank(part).all() for part in (values.iloc[:1], values))


def _is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype == object:
        values = as_text(values.map(lambda cell: "x" if _is_filled_list(cell) else cell), gaps=())
    if isinstance(values.dtype, pd.StringDtype):
        return (values.isna() | values.str.strip().isin(("", "[]", "{}"))).to_numpy()
    return values.isna().to_numpy()


def _is_filled_list(cell: object) -> bool:
    """Writing out a column of embeddings would take long."""
    return cell.size > 0 if isinstance(cell, np.ndarray) else isinstance(cell, list) and bool(cell)


def column_names(header: Iterable[object]) -> list[str]:
    return [str(cell).strip() or f"Unnamed: {position}" for position, cell in enumerate(header)]


def numbered(rows: Sequence[int] | np.ndarray, unit: str = "line") -> pd.Index:
    """An index whose numbers error messages quote."""
    return pd.Index(rows, name=unit)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name before the message of any mistake found within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
