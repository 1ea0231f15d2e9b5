"""What a model remembers of its training columns, in order to judge later tables.

A summary holds only statistics of many rows, so its figures may appear in messages and in logs.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.schema.columns import Schema
from mlknn_mlflow.schema.distribution import LEVELS, Distribution
from mlknn_mlflow.schema.measures import are_hashed, kinds_of, measures_of
from mlknn_mlflow.schema.rows import Rows, sample_positions
from mlknn_mlflow.schema.shares import share
from mlknn_mlflow.schema.vocabulary import FEWEST_USES, Usage, Vocabulary

# A random sample of this size shows a change in 1% of the rows. A wide table gets a smaller one.
SAMPLE_ROWS = 5_000
_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS = 1_000, 500_000
_NEIGHBOURING_PAIRS = 300
_MOST_SPARSE_COLUMNS = 300  # The others are too rarely filled to show a change.
_MOST_CATEGORIES = 100
_LEAST_WIDTH_IN_DAYS = 5 * 365  # Later rows have later dates, and that is no fault.

_RANKS_PER_INTERVAL = 36
_MISSING_RANK = 255


class Summary(NamedTuple):
    columns: np.ndarray
    """The positions of the summarised features. All other fields follow this order."""
    distribution: Distribution
    independence: np.ndarray
    """From 1 where neighbouring rows are unrelated to 0 where they are equal, as in their month."""
    categories: dict[int, dict[str, int]]
    """How many rows have each common category."""
    texts: dict[int, tuple[Vocabulary, Usage]]

    @classmethod
    def of(cls, rows: Rows, schema: Schema) -> Self:
        columns = _columns_to_summarise(rows, schema)
        sample = _sample(rows, len(columns))
        categories, texts = {}, {}
        for at, values in cells_of_kind("category", sample, schema).items():
            counts = values.value_counts().head(_MOST_CATEGORIES)
            categories[at] = {str(name): int(n) for name, n in counts.items() if n >= FEWEST_USES}
        for at, values in cells_of_kind("text", sample, schema).items():
            vocabulary = Vocabulary.of(values)
            texts[at] = vocabulary, vocabulary.usage(values)
        distribution = _distribution(sample, schema, columns)
        summary = cls(columns, distribution, np.ones(len(columns)), categories, texts)
        return summary._replace(independence=summary._independence_in(rows, schema))

    def beside(self, rows: Rows, schema: Schema) -> tuple[Rows, Distribution]:
        """Draw a sample of later rows, and count its values against the training quantiles."""
        sample = _sample(rows, len(self.columns))
        return sample, _distribution(sample, schema, self.columns, self.distribution)

    def ranks(self, rows: Rows, schema: Schema) -> np.ndarray:
        """Give each cell one byte: its rough rank among the training values, or else a hash.

        The result has shape (columns, rows).
        """
        measures = measures_of(rows, schema, self.columns)
        ranks, quantiles = np.zeros(measures.shape), self.distribution.quantiles
        for level in range(len(LEVELS) - 1):
            low, high = quantiles[:, level, None], quantiles[:, level + 1, None]
            # Where two quantiles are equal, a value is below them, on them or above them.
            width = np.maximum(high - low, 1e-100)
            ranks += ((measures - (low + high) / 2) / width).clip(-0.5, 0.5) + 0.5
        ranks = np.rint(ranks * _RANKS_PER_INTERVAL)
        is_hashed = are_hashed(kinds_of(schema, self.columns))
        ranks[is_hashed] = measures[is_hashed] % _MISSING_RANK
        return np.where(np.isnan(measures), _MISSING_RANK, ranks).astype(np.uint8)

    def differences(self, first: np.ndarray, second: np.ndarray, schema: Schema) -> np.ndarray:
        """Tell from their ranks how much cells differ: 0 if they are equal, and at most 1."""
        is_unordered = (first == _MISSING_RANK) | (second == _MISSING_RANK)
        is_unordered[are_hashed(kinds_of(schema, self.columns))] = True
        steps = np.abs(first.astype(np.int16) - second) / _MISSING_RANK
        return np.where(is_unordered, first != second, steps)

    def _independence_in(self, rows: Rows, schema: Schema) -> np.ndarray:
        """Divide the difference between neighbouring rows by that between random rows."""
        firsts = sample_positions(rows.numbers.shape[0] - 1, _NEIGHBOURING_PAIRS)
        first, second = (self.ranks(rows.take(firsts + step), schema) for step in (0, 1))
        shuffled = second[:, np.random.default_rng(0).permutation(len(firsts))]
        neighbouring, random = (
            np.square(self.differences(first, other, schema)).sum(axis=1)
            for other in (second, shuffled)
        )
        # A rare value may be absent from these few rows, and only a constant column has no other.
        counts = self.distribution
        is_constant = np.maximum(counts.commonest, counts.filled - counts.nonzero) == counts.filled
        return np.where(random > 0, share(neighbouring, random).clip(max=1), ~is_constant)

    def export(self) -> dict[str, Any]:
        """Categories become lists, because some keys have a meaning in the stored format."""
        return {
            "columns": self.columns,
            "distribution": self.distribution._asdict(),
            "independence": self.independence,
            "categories": [[at, list(counts.items())] for at, counts in self.categories.items()],
            "texts": [[at, *text] for at, text in self.texts.items()],
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(
            state["columns"],
            Distribution(**state["distribution"]),
            state["independence"],
            {at: dict(counts) for at, counts in state["categories"]},
            {at: (Vocabulary(*terms), Usage(*usage)) for at, terms, usage in state["texts"]},
        )


def cells_of_kind(kind: str, rows: Rows, schema: Schema) -> dict[int, pd.Series]:
    """Give the columns of categories or of text, by their positions among the features."""
    positions = [at for at, column in enumerate(schema.features) if not column.is_numeric]
    pairs = zip(positions, rows.others, strict=True)
    return {at: values for at, values in pairs if schema.features[at].kind == kind}


def _columns_to_summarise(rows: Rows, schema: Schema) -> np.ndarray:
    if not sparse.issparse(rows.numbers):
        return np.arange(len(schema.features))
    filled = np.bincount(rows.numbers.indices, minlength=len(schema.features))
    return np.sort(np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS])


def _sample(rows: Rows, n_columns: int) -> Rows:
    size = min(SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))
    n_rows = rows.numbers.shape[0]
    return rows if n_rows <= size else rows.take(sample_positions(n_rows, size))


def _distribution(
    sample: Rows, schema: Schema, columns: np.ndarray, training: Distribution | None = None
) -> Distribution:
    least_width = _LEAST_WIDTH_IN_DAYS * (kinds_of(schema, columns) == "date")
    return Distribution.of(measures_of(sample, schema, columns), least_width, training)
