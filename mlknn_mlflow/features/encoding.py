"""Raw columns of every kind to numbers, by what the training rows hold."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from mlknn_mlflow.features.dates import date_encoder, learn_dates
from mlknn_mlflow.features.magnitudes import no_data_as_gaps, with_values
from mlknn_mlflow.schema import Column, Schema
from mlknn_mlflow.schema.rows import Matrix, Rows

SPARSE_BELOW = 0.2
"""Share of non-zero cells. Content decides, so a table means the same in every file format."""

_MAX_TERMS = 100_000
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese, Chinese: by character
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:'[^\W{_UNSPACED}]+)?|[^\w\s.,]")


class Encoded(NamedTuple):
    """Features in three blocks, since each wants its own scaling."""

    measures: np.ndarray
    counts: sparse.csr_matrix | None
    """Numeric columns that are mostly zero."""
    tokens: sparse.csr_matrix | None
    """One-hot categories and tf-idf of text, which are on one scale already."""


def inverse_frequency(counts: sparse.csr_matrix) -> np.ndarray:
    rows_with = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.log((1 + counts.shape[0]) / (1 + rows_with)) + 1


def tf_idf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    """Damp repeats, stress rare columns, and bring each row to unit length."""
    values = np.sign(counts.data) * np.log1p(np.abs(counts.data)) * idf[counts.indices]
    row_of = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    lengths = np.sqrt(np.bincount(row_of, values**2))
    return with_values(counts, values / np.where(lengths > 0, lengths, 1)[row_of])


def _terms(text: str) -> list[str]:
    words = _TOKEN.findall(text.casefold().replace("’", "'"))
    return words + [f"{first} {second}" for first, second in pairwise(words)]


def _learn_text(values: pd.Series) -> dict[str, Any]:
    texts = values.fillna("").tolist()
    if not any(map(_terms, texts)):
        return {"terms": [""], "idf": np.ones(1)}
    vectorizer = CountVectorizer(analyzer=_terms)
    idf = inverse_frequency(vectorizer.fit_transform(texts))
    # A term of a single row links no two rows.
    shared = max(1, np.count_nonzero(idf < np.log((1 + len(texts)) / 2.5) + 1))
    kept = np.sort(np.argsort(idf, kind="stable")[: min(shared, _MAX_TERMS)])
    return {"terms": vectorizer.get_feature_names_out()[kept].tolist(), "idf": idf[kept]}


def _text_encoder(learned: dict[str, Any]) -> Callable[[pd.Series], Matrix]:
    vectorizer = CountVectorizer(analyzer=_terms, vocabulary=learned["terms"]).fit([])
    return lambda values: tf_idf(vectorizer.transform(values.fillna("").tolist()), learned["idf"])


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


class _Kind(NamedTuple):
    learn: Callable[[Column, pd.Series, str], dict[str, Any]]
    """Also takes the parts of dates to use."""
    encoder: Callable[[dict[str, Any]], Callable[[pd.Series], Matrix]]
    """Its result is sparse for tokens, and dense for measures."""


_KINDS = {
    "text": _Kind(lambda _, values, __: _learn_text(values), _text_encoder),
    "category": _Kind(
        lambda _, values, __: {"levels": sorted(values.fillna("").unique())}, _category_encoder
    ),
    "date": _Kind(learn_dates, date_encoder),
    "vector": _Kind(lambda column, *_: {"size": column.size}, _vector_encoder),
}


class Encoder:
    """Turns a `Rows` into `Encoded` features. `state` is all that it learned, as plain data."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state
        self._encoders = [_KINDS[column["kind"]].encoder(column) for column in state["columns"]]

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.state,)

    @classmethod
    def fit(cls, table: Rows, schema: Schema, dates: str = "all") -> tuple[Self, Encoded]:
        others = [column for column in schema.features if not column.is_numeric]
        learned = [
            {"kind": column.kind, **_KINDS[column.kind].learn(column, values, dates)}
            for column, values in zip(others, table.others, strict=True)
        ]
        encoder = cls({"columns": learned, "is_count": _mostly_zero(table.numbers)})
        with_gaps = encoder._encode(table)
        present = ~np.isnan(with_gaps.measures)
        sums = with_gaps.measures.sum(axis=0, where=present)
        encoder.state["fill"] = sums / np.maximum(present.sum(axis=0), 1)
        return encoder, encoder._fill(with_gaps)

    def transform(self, table: Rows) -> Encoded:
        return self._fill(self._encode(table))

    def _encode(self, table: Rows) -> Encoded:
        numbers, is_count, counts = table.numbers, self.state["is_count"], None
        if is_count.any():
            counts = sparse.csr_matrix(numbers if is_count.all() else numbers[:, is_count])
            counts.data = no_data_as_gaps(counts.data)
            numbers = numbers[:, ~is_count]
        blocks = [
            encode(values) for encode, values in zip(self._encoders, table.others, strict=True)
        ]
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
