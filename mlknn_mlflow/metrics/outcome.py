"""What a model said about labelled rows, and where it went wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.metrics.counts import Tally
from mlknn_mlflow.metrics.ranks import mean_auc
from mlknn_mlflow.metrics.table import multilabel_metrics
from mlknn_mlflow.metrics.top import top_metrics


@dataclass(frozen=True)
class Outcome:
    """Each array has one row per row and one column per name; the first two are boolean."""

    names: Sequence[str]
    truth: np.ndarray
    chosen: np.ndarray
    scores: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    def metrics(self) -> dict[str, float]:
        """The 20 metrics and those at 1, 3 and 5; without scores, the 14 that need none."""
        found = multilabel_metrics(self.truth, self.chosen, self.scores)
        return found if self.scores is None else found | top_metrics(self.truth, self.scores)

    def per_label(self) -> pd.DataFrame:
        tally = Tally.of(self.truth, self.chosen, axis=0)
        table = pd.DataFrame({"label": list(self.names), "support": tally.relevant})
        table = table.assign(predicted=tally.predicted, precision=tally.precision())
        table = table.assign(recall=tally.recall(), f1=tally.f1())
        if self.scores is not None:
            lines = zip(self.truth.T, self.scores.T, strict=True)
            table["auc"] = [mean_auc(truth[None], scores[None]) for truth, scores in lines]
        return table

    def confusions(self, most: int) -> pd.DataFrame:
        """The pairs in which one label was missed, and the other wrongly given to the same row."""
        missed, wrong = (
            sparse.csr_array(cells).astype(np.int64)
            for cells in (self.truth & ~self.chosen, self.chosen & ~self.truth)
        )
        pairs = (missed.T @ wrong).tocoo()
        top = np.lexsort((pairs.col, pairs.row, -pairs.data))[:most]
        names = np.array(list(self.names), dtype=object)
        columns = (names[pairs.row[top]], names[pairs.col[top]], pairs.data[top])
        return pd.DataFrame(dict(zip(("missed", "given instead", "rows"), columns, strict=True)))

    def of_labels(self, names: Sequence[str]) -> Self:
        own = {name: column for column, name in enumerate(self.names)}
        kept = [own[name] for name in names]
        arrays = {n: part for n, part in vars(self).items() if n != "names" and part is not None}
        return replace(self, names=names, **{n: part[:, kept] for n, part in arrays.items()})

    def sample(self, most_cells: int) -> Self:
        """Random rows, where all would be too many."""
        rows, labels = self.truth.shape
        if rows * labels <= most_cells:
            return self
        kept = np.random.default_rng(0).permutation(rows)[: max(most_cells // labels, 2)]
        arrays = {name: part for name, part in vars(self).items() if name != "names"}
        return replace(self, **{n: part[kept] for n, part in arrays.items() if part is not None})
