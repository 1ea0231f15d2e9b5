"""95% intervals, by a jackknife that leaves out blocks of rows in turn."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mlknn_mlflow.metrics.evaluation import Evaluation
from mlknn_mlflow.metrics.table import metrics_of

_BLOCKS = 40
_MOST_CANDIDATES = 200_000


def margins(measure: Callable[[np.ndarray], object], groups: np.ndarray) -> np.ndarray:
    """Half the width of the interval of each value that `measure` gives for a mask of rows.

    `groups` numbers the rows' groups from 0. A block holds whole groups.
    """
    n_groups = groups.max() + 1
    count = min(_BLOCKS, n_groups)
    blocks = np.random.default_rng(0).permutation(n_groups)[groups] % count
    values = np.array([measure(blocks != block) for block in range(count)])
    return stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * values.var(axis=0))


def intervals(
    evaluation: Evaluation, values: Mapping[str, float], groups: np.ndarray | None = None
) -> dict[str, tuple[float, float]]:
    """Around each metric's value. A large table is sampled, and the width scaled to its size."""
    codes = np.arange(evaluation.n_rows) if groups is None else pd.factorize(groups)[0]
    is_sampled = evaluation.sampled_groups(_MOST_CANDIDATES, int(codes.max(initial=0)) + 1, _BLOCKS)
    if is_sampled.sum() < 2:
        return {}
    is_kept = is_sampled[codes]
    sample, codes = evaluation.of_rows(is_kept), pd.factorize(codes[is_kept])[0]
    widths = margins(lambda rows: [*metrics_of(sample.of_rows(rows)).values()], codes)
    found = {}
    for name, width in zip(metrics_of(sample), widths * np.sqrt(is_sampled.mean()), strict=True):
        highest = evaluation.truth.shape[1] - 1 if name == "coverage" else 1
        if not np.isnan(values[name] + width):
            found[name] = max(values[name] - width, 0), min(values[name] + width, highest)
    return found
