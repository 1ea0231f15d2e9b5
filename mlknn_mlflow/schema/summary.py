"""What a model remembers of its training columns, in order to judge later tables.

A summary holds only statistics of many rows, so its figures may appear in messages and in logs.
"""

from collections import Counter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.compiling import kernel
from mlknn_mlflow.schema.columns import Schema
from mlknn_mlflow.schema.distribution import LEVELS, Distribution, share
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.schema.measures import are_hashed, kinds_of, measures_of
from mlknn_mlflow.schema.rows import Rows, sample_positions
from mlknn_mlflow.schema.vocabulary import FEWEST_USES, Usage, Vocabulary

# A random sample of this size shows a change in 1% of the rows. A wide table gets a smaller one.
SAMPLE_ROWS = 5_000
_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS = 1_000, 500_000
_NEIGHBOURING_PAIRS = 300
_ORDERED = 0.1  # Below this independence, a column keeps its value for about ten rows or more.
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
        # Copies of one row count once towards a quantile or a listed word, or they would reveal it.
        distinct = _without_copies(sample, schema)
        distribution = _distribution(distinct, schema, columns)
        if distinct is not sample:
            counts = _distribution(sample, schema, columns, distribution)
            distribution = counts._replace(quantiles=distribution.quantiles)

        categories, texts = _common_categories(sample, distinct, schema), {}
        for at, values in cells_of_kind("text", sample, schema).items():
            vocabulary = Vocabulary.of(values)
            texts[at] = vocabulary, vocabulary.usage(values)

        summary = cls(columns, distribution, np.ones(len(columns)), categories, texts)
        # A rare value may be absent from the few rows that are compared with their neighbours.
        independence = summary.independence_in(rows, schema, ~distribution.are_constant)
        return summary._replace(independence=independence)

    def ordered_columns(self, schema: Schema) -> np.ndarray:
        """Give the positions of the features that follow the order of the rows, dates apart."""
        is_ordered = (self.independence < _ORDERED) & ~self.distribution.are_constant
        return self.columns[is_ordered & (kinds_of(schema, self.columns) != "date")]

    def beside(self, rows: Rows, schema: Schema) -> tuple[Rows, Distribution]:
        """Draw a sample of later rows, and count its values against the training quantiles."""
        sample = _sample(rows, len(self.columns))
        return sample, _distribution(sample, schema, self.columns, self.distribution)

    def ranks(self, rows: Rows, schema: Schema) -> np.ndarray:
        """Give each cell one byte: its rank among the training values, or else a hash.

        The result has shape (columns, rows).
        """
        measures = measures_of(rows, schema, self.columns)
        ranks = np.empty(measures.shape, np.uint8)
        is_hashed = are_hashed(kinds_of(schema, self.columns))
        _rank_cells(measures, self.distribution.quantiles, is_hashed, ranks)
        return ranks

    def differences(self, first: np.ndarray, second: np.ndarray, schema: Schema) -> np.ndarray:
        """Tell from their ranks how much cells differ: 0 if they are equal, and at most 1."""
        is_unordered = (first == _MISSING_RANK) | (second == _MISSING_RANK)
        is_unordered[are_hashed(kinds_of(schema, self.columns))] = True
        steps = (np.maximum(first, second) - np.minimum(first, second)) / np.float32(_MISSING_RANK)
        return np.where(is_unordered, first != second, steps)

    def independence_in(self, rows: Rows, schema: Schema, where_constant: Any) -> np.ndarray:
        """Divide the difference between neighbouring rows by that between random rows.

        Rows are neighbours in the table or by any of its dates, whichever makes them more alike.
        """
        n_rows = rows.numbers.shape[0]
        dates = cells_of_kind("date", rows, schema).values()
        firsts = sample_positions(n_rows - 1, _NEIGHBOURING_PAIRS)
        shuffle = np.random.default_rng(0).permutation(len(firsts))
        ratios = []
        for order in (np.arange(n_rows), *(np.argsort(days.to_numpy()) for days in dates)):
            pairs = rows.take(order[np.append(firsts, firsts + 1)])
            first, second = np.split(self.ranks(pairs, schema), 2, axis=1)
            neighbouring, random = (
                np.square(self.differences(first, other, schema)).sum(axis=1)
                for other in (second, second[:, shuffle])
            )
            ratios.append(np.where(random > 0, share(neighbouring, random), where_constant))
        return np.min(ratios, axis=0).clip(max=1)

    def export(self) -> dict[str, Any]:
        """Return the summary as plain data.

        Categories become lists, because some keys have a meaning in the stored format.
        """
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
    """Give the text or the date columns, by their positions among the features."""
    pairs = zip(schema.positions_in("others").tolist(), rows.others, strict=True)
    return {at: values for at, values in pairs if schema.features[at].kind == kind}


def category_counts(rows: Rows, schema: Schema) -> dict[int, dict[str, int]]:
    """Count the rows of each level, by the column's position. Missing values are left out."""
    levels, counts = rows.categories.levels.tolist(), rows.categories.counts().tolist()
    spans = zip(schema.positions_in("categories").tolist(), rows.categories.spans(), strict=True)
    return {
        at: {level: n for level, n in zip(levels[span], counts[span], strict=True) if level and n}
        for at, span in spans
    }


def _common_categories(sample: Rows, distinct: Rows, schema: Schema) -> dict[int, dict[str, int]]:
    counts, common = category_counts(sample, schema), {}
    for at, uses in category_counts(distinct, schema).items():
        most_used = Counter(uses).most_common(_MOST_CATEGORIES)
        common[at] = {level: counts[at][level] for level, n in most_used if n >= FEWEST_USES}
    return common


@kernel
def _rank_cells(
    measures: np.ndarray, quantiles: np.ndarray, is_hashed: np.ndarray, ranks: np.ndarray
) -> None:
    for column in range(len(measures)):
        marks = quantiles[column]
        for row in range(measures.shape[1]):
            value, intervals = measures[column, row], 0.0
            for level in range(len(LEVELS) - 1):
                # Where two quantiles are equal, a value is below them, on them or above them.
                width = max(marks[level + 1] - marks[level], 1e-100)
                offset = (value - (marks[level] + marks[level + 1]) / 2) / width
                intervals += min(max(offset, -0.5), 0.5) + 0.5
            rank = intervals * _RANKS_PER_INTERVAL + 0.5
            if is_hashed[column]:
                rank = value % _MISSING_RANK
            ranks[column, row] = _MISSING_RANK if value != value else int(rank)


def _columns_to_summarise(rows: Rows, schema: Schema) -> np.ndarray:
    if not sparse.issparse(rows.numbers):
        return np.arange(len(schema.features))
    filled = np.bincount(rows.numbers.indices, minlength=len(schema.features))
    return np.sort(np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS])


def _sample(rows: Rows, n_columns: int) -> Rows:
    size = min(SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))
    n_rows = rows.numbers.shape[0]
    return rows if n_rows <= size else rows.take(sample_positions(n_rows, size))


def _without_copies(rows: Rows, schema: Schema) -> Rows:
    """Keep one of each set of duplicate rows.

    Rows that are equal by chance, as in a table of a few categories, are no copies.
    """
    identity = Identity.of(rows, schema)
    is_kept = ~pd.Index(identity.content).duplicated() | np.asarray(identity.repeats)
    return rows if is_kept.all() else rows.take(np.flatnonzero(is_kept))


def _distribution(
    sample: Rows, schema: Schema, columns: np.ndarray, training: Distribution | None = None
) -> Distribution:
    least_width = _LEAST_WIDTH_IN_DAYS * (kinds_of(schema, columns) == "date")
    return Distribution.of(measures_of(sample, schema, columns), least_width, training)
