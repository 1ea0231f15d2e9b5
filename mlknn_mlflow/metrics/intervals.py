"""95% intervals, by a jackknife that leaves out blocks of rows in turn."""

from collections.abc import Callable, Mapping

import numpy as np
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
    evaluation: Evaluation, values: Mapping[str, float]
) -> dict[str, tuple[float, float]]:
    """Around each metric's value. A large table is sampled, and the width scaled to its size."""
    sample = evaluation.sample(_MOST_CANDIDATES)
    if sample.n_rows < 2:
        return {}
    names = list(metrics_of(sample))
    widths = margins(
        lambda rows: [*metrics_of(sample.of_rows(rows)).values()], np.arange(sample.n_rows)
    )
    found = {}
    for name, width in zip(names, widths * np.sqrt(sample.n_rows / evaluation.n_rows), strict=True):
        highest = evaluation.truth.shape[1] - 1 if name == "coverage" else 1
        if not np.isnan(values[name] + width):
            found[name] = max(values[name] - width, 0), min(values[name] + width, highest)
    return found
