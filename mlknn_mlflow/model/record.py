"""What a model remembers of its training table, so that a later table can be checked against it."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from mlknn_mlflow.features.encoding import Encoded
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.distribution import LEVELS
from mlknn_mlflow.schema.identity import GOLDEN, add_numbers
from mlknn_mlflow.schema.rows import Rows, sample_positions
from mlknn_mlflow.schema.summary import Summary
from mlknn_mlflow.scorers.base import require_consistent

_RANKED_ROWS = 500  # These show a change in a few per cent of a column's cells.


class TrainingRecord(NamedTuple):
    """A model of format 4 or earlier has at most the labels."""

    labels: sparse.csr_array | None
    summary: Summary | None = None
    ranked_rows: np.ndarray | None = None
    ranks: np.ndarray | None = None
    """The ranks of those rows' cells, which show in which column a row has changed."""

    @classmethod
    def of(cls, rows: Rows, labels: sparse.csr_array, schema: Schema) -> Self:
        summary, sample = Summary.of(rows, schema), sample_positions(labels.shape[0], _RANKED_ROWS)
        return cls(labels, summary, sample, summary.ranks(rows.take(sample), schema))

    def export(self) -> dict[str, Any]:
        return self._asdict() | {"summary": self.summary and self.summary.export()}

    @classmethod
    def restore(cls, state: dict[str, Any], schema: Schema, n_rows: int) -> Self:
        labels = None if state["labels"] is None else sparse.csr_array(state["labels"])
        require_consistent(
            labels is None or labels.shape == (n_rows, len(schema.label_names)), "labels"
        )
        if state["summary"] is None:
            return cls(labels)
        summary = Summary.restore(state["summary"])
        rows, ranks, n_columns = state["ranked_rows"], state["ranks"], len(summary.columns)
        require_consistent(
            all(0 <= column < len(schema.features) for column in summary.columns)
            and all(0 <= row < n_rows for row in rows)
            and summary.distribution.quantiles.shape == (n_columns, len(LEVELS))
            and ranks.shape == (n_columns, len(rows)),
            "column summaries",
        )
        return cls(labels, summary, rows, ranks)


def fingerprint_rows(encoded: Encoded) -> np.ndarray:
    hashes = np.zeros(len(encoded.measures), dtype=np.uint64)
    for position, block in enumerate(encoded.blocks):
        if block is not None:
            hashes *= GOLDEN
            add_numbers(hashes, block, np.arange(block.shape[1]), with_zeros=position == 0)
    return hashes
