"""The labels that out-of-sample probabilities contradict."""

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.metrics.evaluation import Evaluation


def doubtful_cells(evaluation: Evaluation, least: float) -> pd.DataFrame:
    """Most doubtful first. `score` is the probability of the opposite of what is `given`."""
    candidates, _, decisions, chances = evaluation.predictions
    assert decisions is not None
    assert chances is not None
    is_given = evaluation.is_true
    doubts = np.where(is_given, 1 - chances, chances)
    kept = np.flatnonzero(doubts > least)
    listed = pd.DataFrame(
        {
            "row": candidates.rows[kept],
            "label": candidates.labels[kept],
            "given": is_given[kept].astype(int),
            "score": doubts[kept],
            "tie": np.where(is_given, -decisions, decisions)[kept],  # the curve has flat stretches
        }
    )
    cells = candidates.rows[is_given], candidates.labels[is_given]
    seen = sparse.csr_array((np.ones(len(cells[0]), np.int8), cells), evaluation.truth.shape)
    rows, labels = (evaluation.truth - seen).nonzero()
    # No neighbour has these, which is the stranger the commoner the label is.
    uses = np.bincount(evaluation.truth.indices, minlength=candidates.n_labels)[labels]
    doubt = (1 - chances.min(initial=1) / 2) * uses / (uses + 1)
    unlisted = pd.DataFrame({"row": rows, "label": labels, "given": 1, "score": doubt, "tie": 0.0})
    both = pd.concat([listed, unlisted[doubt > least]])
    both = both.sort_values(["score", "tie"], ascending=False, kind="stable", ignore_index=True)
    return both.drop(columns="tie")
