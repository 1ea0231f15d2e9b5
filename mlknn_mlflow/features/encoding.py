"""Raw columns of every kind to numbers, by what the training rows hold."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.features.dates import date_encoder, learn_dates
from mlknn_mlflow.features.magnitudes import no_data_as_gaps, with_values
from mlknn_mlflow.features.text import learn_text, text_encoder
from mlknn_mlflow.schema import Column, Schema
from mlknn_mlflow.schema.rows import Matrix, Rows

SPARSE_BELOW = 0.2
"""Share of non-zero cells. Content decides, so a table means the same in every file format."""


class Encoded(NamedTuple):
    """Features in three blocks, since each wants its own scaling."""

    measures: np.ndarray
    counts: sparse.csr_matrix | None
    """Numeric columns that are mostly zero."""
    tokens: sparse.csr_matrix | None
    """One-hot categories and tf-idf of text, which are on one scale already."""


def _category_encoder(learned: dict[str, Any]) -> Callable[[pd.Series], Matrix]:
    levels = pd.Index(learned["levels"])

    def one_hot(values: pd.Series) -> sparse.csr_matrix:
        codes = levels.get_indexer(values.fillna(""))
        rows = np.flatnonzero(codes >= 0)  # an unseen category is equally far from all others
        return sparse.csr_matrix(
            (np.ones(len(rows)), (rows, codes[rows])), shape=(len(values), len(levels))
        )

    return one_hot


def _vector_encoder(learned: dict[str, Any]) -> Callable[[pd.Series], Matrix]:
    gap = np.full(learned["size"], np.nan)
    return lambda values: np.array([gap if cell is None else cell for cell in values]).reshape(
        len(values), len(gap)
    )


_ENCODERS: dict[str, Callable[[dict[str, Any]], Callable[[pd.Series], Matrix]]] = {
    "text": text_encoder,
    "category": _category_encoder,
    "date": date_encoder,
    "vector": _vector_encoder,
}
"""Each takes what was learned of a column. Tokens come out sparse, and measures dense."""


def _learn(
    column: Column, values: pd.Series, dates: str, with_characters: bool
) -> tuple[dict[str, Any], Matrix]:
    """Also give the encoded values."""
    if column.kind == "text":
        return learn_text(values, with_characters)
    if column.kind == "date":
        learned = learn_dates(column, values, dates)
    elif column.kind == "category":
        learned = {"levels": sorted(values.fillna("").unique())}
    else:
        learned = {"size": column.size}
    return learned, _ENCODERS[column.kind](learned)(values)


class Encoder:
    """Turns a `Rows` into `Encoded` features. `state` is all that it learned, as plain data."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state
        self._encoders = [_ENCODERS[column["kind"]](column) for column in state["columns"]]

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.state,)

    @classmethod
    def fit(
        cls, table: Rows, schema: Schema, dates: str = "all", with_characters: bool = False
    ) -> tuple[Self, Encoded]:
        others = [column for column in schema.features if not column.is_numeric]
        columns, blocks = [], []
        for column, values in zip(others, table.others, strict=True):
            learned, block = _learn(column, values, dates, with_characters)
            columns.append({"kind": column.kind, **learned})
            blocks.append(block)
        encoder = cls({"columns": columns, "is_count": _mostly_zero(table.numbers)})
        with_gaps = encoder._join(table.numbers, blocks)
        present = ~np.isnan(with_gaps.measures)
        sums = with_gaps.measures.sum(axis=0, where=present)
        encoder.state["fill"] = sums / np.maximum(present.sum(axis=0), 1)
        return encoder, encoder._fill(with_gaps)

    def transform(self, table: Rows) -> Encoded:
        pairs = zip(self._encoders, table.others, strict=True)
        return self._fill(self._join(table.numbers, [encode(values) for encode, values in pairs]))

    def names_as_tokens(self, names: Sequence[str]) -> sparse.csr_matrix | None:
        """Encode each name as if it stood in every text column; None if there is no such column."""
        kinds = [column["kind"] for column in self.state["columns"]]
        if "text" not in kinds:
            return None
        texts = pd.Series(names, dtype="str").str.replace("[-_]", " ", regex=True)
        blocks = [
            encode(texts) * (kind == "text")
            for kind, encode in zip(kinds, self._encoders, strict=True)
            if kind in ("text", "category")
        ]
        return sparse.hstack(blocks, format="csr")

    def _join(self, numbers: Matrix, blocks: list[Matrix]) -> Encoded:
        is_count, counts = self.state["is_count"], None
        if is_count.any():
            counts = sparse.csr_matrix(numbers if is_count.all() else numbers[:, is_count])
            counts.data = no_data_as_gaps(counts.data)
            numbers = numbers[:, ~is_count]
        measures = [numbers.toarray() if sparse.issparse(numbers) else numbers]
        measures += [block for block in blocks if not sparse.issparse(block)]
        tokens = [block for block in blocks if sparse.issparse(block)]
        return Encoded(
            no_data_as_gaps(np.hstack(measures)),
            counts,
            sparse.hstack(tokens, format="csr") if tokens else None,
        )

    def _fill(self, encoded: Encoded) -> Encoded:
        """A gap takes its column's mean, or zero where most of the column is zero."""
        measures, counts, tokens = encoded
        np.copyto(measures, self.state["fill"], where=np.isnan(measures))
        if counts is not None and np.isnan(counts.data).any():
            counts = with_values(counts, np.nan_to_num(counts.data)).copy()
            counts.eliminate_zeros()
        return Encoded(measures, counts, tokens)


def _mostly_zero(numbers: Matrix) -> np.ndarray:
    """In a sparse table, all columns but the well-filled measurements; in a dense one, none."""
    n_rows, n_columns = numbers.shape
    filled = np.asarray((numbers != 0).sum(axis=0)).ravel()
    if filled.sum() >= SPARSE_BELOW * n_rows * n_columns:
        return np.zeros(n_columns, dtype=bool)
    ones = np.asarray((numbers == 1).sum(axis=0)).ravel()
    return (filled <= n_rows / 2) | (filled == ones)
