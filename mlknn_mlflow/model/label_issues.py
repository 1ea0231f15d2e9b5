"""The labels that out-of-sample probabilities contradict."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.metrics import Evaluation
from mlknn_mlflow.model.threshold import corrected, fit_corrections

_ENOUGH_ROWS = 20  # a rarer label is unlikely on any row, so its doubts count for less
_TIE_BREAK = 1e-6  # the calibration curve has flat stretches


def doubtful_cells(passes: Sequence[Evaluation], least: float) -> pd.DataFrame:
    """Of the first pass's labels, most doubtful first, by the mean probability of all passes.

    `score` is the probability of the opposite of what is `given`.
    """
    truth, (candidates, _, _, chances) = passes[0].truth, passes[0].predictions
    may_be_missing = ~passes[0].is_true & (np.asarray(chances) > least / 2)
    rows, labels = np.hstack(
        [truth.nonzero(), (candidates.rows[may_be_missing], candidates.labels[may_be_missing])]
    )
    is_given = np.arange(len(rows)) < truth.nnz
    chance = np.mean([_chances_at(each, rows, labels) for each in passes], axis=0)
    trust = np.minimum(0.5 + truth.sum(axis=0) / (2 * _ENOUGH_ROWS), 1)[labels]
    scores = np.where(is_given, (1 - chance) * trust, chance)
    cells = pd.DataFrame(
        {"row": rows, "label": labels, "given": is_given.astype(int), "score": scores}
    )
    return cells[scores > least].sort_values(
        "score", ascending=False, kind="stable", ignore_index=True
    )


def without_unlikeliest(evaluation: Evaluation) -> sparse.csr_array:
    """The labels for a second pass, which the wrong ones mislead less."""
    truth, cells = evaluation.truth, doubtful_cells([evaluation], 0.95).query("given == 1")
    ones = np.ones(len(cells), truth.dtype)
    return truth - sparse.csr_array((ones, (cells["row"], cells["label"])), truth.shape)


def _chances_at(evaluation: Evaluation, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Calibrated for each label. Where one is no candidate, its share of all such rows."""
    candidates, _, decisions, chances = evaluation.predictions
    n_labels, is_true = candidates.n_labels, evaluation.is_true
    chances = (np.asarray(chances) + _TIE_BREAK * np.tanh(np.asarray(decisions))).clip(
        1e-9, 1 - 1e-9
    )
    corrections = fit_corrections(chances, candidates.labels, is_true, n_labels)
    missed = evaluation.by_label.relevant - np.bincount(candidates.labels, is_true, n_labels)
    unlisted = evaluation.n_rows - np.bincount(candidates.labels, minlength=n_labels)
    listed = np.append(candidates.rows.astype(np.int64) * n_labels + candidates.labels, -1)
    wanted = rows.astype(np.int64) * n_labels + labels
    places = np.searchsorted(listed[:-1], wanted)
    own = corrected(np.append(chances, 0.5)[places], corrections[:, labels])
    return np.where(listed[places] == wanted, own, ((missed + 0.5) / (unlisted + 1))[labels])
