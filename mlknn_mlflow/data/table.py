"""What every reader returns: named columns of raw cells."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import InputError


@dataclass(frozen=True, eq=False)
class Table:
    names: list[str]
    """All columns, in the file's order."""
    frame: pd.DataFrame
    """The dense columns. Its index numbers the rows as the user sees them."""
    matrix: sparse.csc_matrix | None = None
    """The columns that `frame` lacks, in the order of `names`."""
    declared_labels: tuple[str, ...] = ()
    """The label columns, where the file says which they are."""
    named: bool = True
    decimal: str | None = None
    """The decimal mark that the file as a whole points to."""
    open_ended: bool = False
    """Columns of zeros at the end go unwritten, as in LIBSVM."""

    def __post_init__(self) -> None:
        if len(self.frame) == 0:
            raise InputError("There are no rows of data. Give a table with a header and rows.")
        repeated = [name for name, count in Counter(self.names).items() if count > 1]
        if repeated:
            raise InputError(f"Two columns are named {repeated[0]!r}. Rename or remove one.")

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def sparse_positions(self) -> dict[str, int]:
        dense = set(self.frame.columns)
        return {name: i for i, name in enumerate(n for n in self.names if n not in dense)}

    def column(self, name: str) -> pd.Series:
        if self.matrix is None or name not in self.sparse_positions:
            return self.frame[name]
        position = self.sparse_positions[name]
        entries = slice(*self.matrix.indptr[position : position + 2])
        values = np.zeros(len(self))
        values[self.matrix.indices[entries]] = self.matrix.data[entries]
        return pd.Series(values, index=self.frame.index, name=name)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name before the message of any mistake found within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
