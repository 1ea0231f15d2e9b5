"""Encode columns of every kind as numbers, with what was learned from the training rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.features.dates import check_dates, date_encoder, learn_dates
from mlknn_mlflow.features.embeddings import embed
from mlknn_mlflow.features.magnitudes import no_data_as_missing, with_values
from mlknn_mlflow.features.pretrained import Weights
from mlknn_mlflow.features.text import TextEncoder, learn_text, tokenised
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.categories import Categories
from mlknn_mlflow.schema.rows import Matrix, Rows

SPARSE_BELOW = 0.2
"""Features are sparse below this share of non-zero cells, whatever the file format was."""
_COMMON_BLANKS = 0.05  # If this share of the training rows is blank, a blank row is a normal case.
# This is about the weight of one word. At 1, a shared category would outweigh most texts.
_CATEGORY_BESIDE_TEXT = 0.3


class Encoded(NamedTuple):
    """Encoded features in four blocks, each of which needs a different scaling."""

    measures: np.ndarray
    counts: sparse.csr_matrix | None
    """The numeric columns that are mostly zero."""
    tokens: sparse.csr_matrix | None
    """One-hot categories and the tf-idf weights of text, which already share one scale."""
    embeddings: np.ndarray | None = None
    """The vectors of pictures and sentences. They have length 1 and are not scaled."""
    is_blank: Any = False
    """For each row, whether it holds nothing that is known from training."""

    @property
    def blocks(self) -> tuple[Any, ...]:
        return self[:4]


class CategoryEncoder:
    """One-hot encodes all category columns together."""

    def __init__(self, columns: Sequence[dict[str, Any]]) -> None:
        pairs = [(at, level) for at, column in enumerate(columns) for level in column["levels"]]
        self._positions = {pair: position for position, pair in enumerate(pairs)}
        self._weights = np.array([columns[at]["weight"] for at, _ in pairs])
        self.starts = np.cumsum([0, *(len(column["levels"]) for column in columns)])

    def positions(self, categories: Categories) -> np.ndarray:
        """Give each cell's position in the encoding, or −1 for a level that training lacked."""
        pairs = zip(categories.owners.tolist(), categories.levels, strict=True)
        by_level = np.array([self._positions.get(pair, -1) for pair in pairs], np.int32)
        return by_level[categories.codes]

    def one_hot(self, positions: np.ndarray) -> sparse.csr_matrix:
        """Encode positions among the known levels.

        An unknown level gets no entry, so it is equally far from all known ones.
        """
        is_known = positions >= 0
        indices, starts = positions[is_known], np.append(0, is_known.sum(axis=1).cumsum())
        shape = len(positions), len(self._weights)
        return sparse.csr_matrix((self._weights[indices], indices, starts), shape=shape)


def _vector_encoder(learned: dict[str, Any]) -> Callable[[pd.Series], Matrix]:
    missing = np.full(learned["size"], np.nan)
    return lambda values: np.array([missing if cell is None else cell for cell in values]).reshape(
        len(values), len(missing)
    )


_ENCODERS: dict[str, Callable[[dict[str, Any]], Callable[[Any], Matrix]]] = {
    "text": TextEncoder,
    "date": date_encoder,
    "vector": _vector_encoder,
    # A picture is represented only by its embedding.
    "image": lambda learned: lambda values: np.empty((len(values), 0)),
}
"""For each kind, a function that builds the column's encoder from what was learned."""


def _learn_categories(categories: Categories, weight: float) -> list[dict[str, Any]]:
    is_used = categories.counts() > 0
    return [
        {
            "kind": "category",
            "levels": categories.levels[span][is_used[span]].tolist(),
            "weight": weight,
        }
        for span in categories.spans()
    ]


def _cells(table: Rows, place: int, kind: str) -> Any:
    values = table.others[place]
    return table.once(("tokens", place), lambda: tokenised(values)) if kind == "text" else values


def _embeddings(table: Rows, place: int, encoder: Sequence[str], size: int | None) -> np.ndarray:
    weights = Weights(*encoder)
    return table.once((weights, place), lambda: embed(weights, table.others[place], size))


def prepare(table: Rows, schema: Schema) -> Rows:
    """Tokenise and embed the rows now. This needs no fit, so all folds can share the result."""
    for place, column in enumerate(schema.other_features):
        _cells(table, place, column.kind)
        if column.encoder:
            _embeddings(table, place, column.encoder, None)
    return table


class Encoder:
    """Turn `Rows` into `Encoded` features. `state` holds all that was learned, as plain data."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state
        columns = state["columns"]
        self._categories = CategoryEncoder([each for each in columns if each["kind"] == "category"])
        self._others = [each for each in columns if each["kind"] != "category"]
        self.of_column: list[Any] = [_ENCODERS[each["kind"]](each) for each in self._others]
        """The encoder of each column in `Rows.others`."""
        self._token_order = _token_order(columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.state,)

    @classmethod
    def fit(
        cls, table: Rows, schema: Schema, dates: str = "all", for_text: bool = False
    ) -> tuple[Self, Encoded]:
        """Learn the encoding of each column.

        `for_text` adds character n-grams, and gives a category beside text the weight of one word.
        """
        check_dates(dates, schema)
        has_text = any(column.kind == "text" for column in schema.features)
        others, blocks = [], []
        for place, column in enumerate(schema.other_features):
            cells = _cells(table, place, column.kind)
            if column.kind == "text":
                learned, block = learn_text(cells, for_text)
            else:
                is_date = column.kind == "date"
                learned = learn_dates(column, cells, dates) if is_date else {"size": column.size}
                block = _ENCODERS[column.kind](learned)(cells)
            if column.encoder:
                size = _embeddings(table, place, column.encoder, None).shape[1]
                learned |= {"encoder": column.encoder, "size": size}
            others.append({"kind": column.kind, **learned})
            blocks.append(block)
        weight = _CATEGORY_BESIDE_TEXT if for_text and has_text else 1.0
        learned_of = {
            "categories": iter(_learn_categories(table.categories, weight)),
            "others": iter(others),
        }
        columns = [
            next(learned_of[each.storage]) for each in schema.features if not each.is_numeric
        ]
        encoder = cls({"columns": columns, "is_count": _mostly_zero(table.numbers)})
        with_missing = encoder._join(table, blocks)
        present = ~np.isnan(with_missing.measures)
        sums = with_missing.measures.sum(axis=0, where=present)
        encoder.state["fill"] = sums / np.maximum(present.sum(axis=0), 1)
        encoder.state["knows_blanks"] = encoder._are_blank(table, blocks).mean() >= _COMMON_BLANKS
        return encoder, encoder._fill(with_missing)

    def transform(self, table: Rows) -> Encoded:
        blocks = [
            self.of_column[place](_cells(table, place, column["kind"]))
            for place, column in enumerate(self._others)
        ]
        encoded = self._fill(self._join(table, blocks))
        return encoded._replace(
            is_blank=self._are_blank(table, blocks) & (not self.state["knows_blanks"])
        )

    def surprise(self, table: Rows) -> list[np.ndarray]:
        """Measure how rare the terms in each row's texts are."""
        texts = (
            (place, each)
            for place, each in enumerate(self.of_column)
            if isinstance(each, TextEncoder)
        )
        return [
            found for place, each in texts for found in each.surprise(_cells(table, place, "text"))
        ]

    @property
    def training_surprise(self) -> list[np.ndarray]:
        """Return the leave-one-out value of `surprise` for each training row."""
        known = (
            each for column in self.state["columns"] for each in column.get("vocabularies", ())
        )
        return [each["surprise"] for each in known if "surprise" in each]

    def _are_blank(self, table: Rows, blocks: list[Matrix]) -> np.ndarray:
        """Mark the rows that hold nothing known. Sparse rows are not, since zero is a value."""
        is_blank = np.full(table.numbers.shape[0], not sparse.issparse(table.numbers))
        if is_blank.any():
            is_blank = np.isnan(table.numbers[:, :1]).all(axis=1)
            is_blank[is_blank] = np.isnan(table.numbers[is_blank]).all(axis=1)
        if is_blank.any():
            categories = table.categories
            is_missing = (categories.levels == "")[categories.codes]
            is_blank &= (is_missing | (self._categories.positions(categories) < 0)).all(axis=1)
        for place, (column, block) in enumerate(zip(self._others, blocks, strict=True)):
            if not is_blank.any():
                break
            if column["kind"] == "text" and "encoder" not in column:
                is_blank &= self.of_column[place].are_blank(_cells(table, place, "text"), block)
            elif block.shape[1] or "encoder" in column:  # A date may be unused.
                is_blank &= table.others[place].isna().to_numpy()
        return is_blank

    def plain_cells(self, table: Rows) -> np.ndarray:
        """Give the categories as numbers, then the dates' parts, then the numeric columns.

        Missing values and unknown categories are NaN.
        """
        positions = self._categories.positions(table.categories)
        categories = np.where(positions >= 0, positions - self._categories.starts[:-1], np.nan)
        dates = [
            encode(values)
            for column, encode, values in zip(
                self._others, self.of_column, table.others, strict=True
            )
            if column["kind"] == "date"
        ]
        numbers = table.numbers.toarray() if sparse.issparse(table.numbers) else table.numbers
        return no_data_as_missing(np.column_stack([categories, *dates, numbers]))

    @property
    def n_categories(self) -> int:
        return len(self._categories.starts) - 1

    def names_as_tokens(self, names: Sequence[str]) -> sparse.csr_matrix | None:
        """Encode each name as the text of every text column. Return None if there is none."""
        encoders = [each for each in self.of_column if isinstance(each, TextEncoder)]
        if not encoders:
            return None
        texts = tokenised(pd.Series(names, dtype="str").str.replace("[-_]", " ", regex=True))
        no_categories = np.full((len(names), self.n_categories), -1)
        return self._tokens(no_categories, [encode(texts) for encode in encoders])

    def _tokens(self, positions: np.ndarray, texts: list[Matrix]) -> sparse.csr_matrix | None:
        blocks = [self._categories.one_hot(positions), *texts] if self.n_categories else texts
        if len(blocks) <= 1:
            return blocks[0] if blocks else None
        tokens = sparse.hstack(blocks, format="csr")
        tokens.indices = self._token_order[tokens.indices].astype(tokens.indptr.dtype)
        tokens.has_sorted_indices = False
        tokens.sort_indices()
        return tokens

    def _join(self, table: Rows, blocks: list[Matrix]) -> Encoded:
        numbers, is_count, counts = table.numbers, self.state["is_count"], None
        if is_count.any():
            counts = sparse.csr_matrix(numbers if is_count.all() else numbers[:, is_count])
            counts.data = no_data_as_missing(counts.data)
            numbers = numbers[:, ~is_count]
        measures = [numbers.toarray() if sparse.issparse(numbers) else numbers]
        measures += [block for block in blocks if not sparse.issparse(block)]
        texts = [block for block in blocks if sparse.issparse(block)]
        embeddings = [
            _embeddings(table, place, column["encoder"], column["size"])
            for place, column in enumerate(self._others)
            if "encoder" in column
        ]
        return Encoded(
            no_data_as_missing(np.hstack(measures)),
            counts,
            self._tokens(self._categories.positions(table.categories), texts),
            np.hstack(embeddings, dtype=float) if embeddings else None,
        )

    def _fill(self, encoded: Encoded) -> Encoded:
        """Replace missing values with the column's mean, or with zero in a mostly zero column."""
        measures, counts = encoded[:2]
        np.copyto(measures, self.state["fill"], where=np.isnan(measures))
        if counts is not None and np.isnan(counts.data).any():
            counts = with_values(counts, np.nan_to_num(counts.data)).copy()
            counts.eliminate_zeros()
        return encoded._replace(counts=counts)


def _token_order(columns: Sequence[dict[str, Any]]) -> np.ndarray:
    """Map the tokens of all categories, and then of all texts, to the order of the columns."""
    widths = [
        len(column.get("levels", ()))
        + sum(len(each["idf"]) for each in column.get("vocabularies", ()))
        for column in columns
    ]
    is_text = np.repeat([column["kind"] == "text" for column in columns], np.array(widths, int))
    return np.argsort(is_text, kind="stable")


def _mostly_zero(numbers: Matrix) -> np.ndarray:
    """Mark the columns to keep sparse: in a sparse table, all but the well-filled measurements."""
    n_rows, n_columns = numbers.shape
    filled = np.asarray((numbers != 0).sum(axis=0)).ravel()
    if filled.sum() >= SPARSE_BELOW * n_rows * n_columns:
        return np.zeros(n_columns, dtype=bool)
    ones = np.asarray((numbers == 1).sum(axis=0)).ravel()
    return (filled <= n_rows / 2) | (filled == ones)
