"""Find label issues, which are given labels that the out-of-sample probabilities contradict."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.metrics import Evaluation
from mlknn_mlflow.model.threshold import corrected, fit_corrections

_ENOUGH_ROWS = 20  # A rarer label is unlikely on every row, so its issues get a lower score.
_TIE_BREAK = 1e-6  # The calibration curve has flat parts, where the raw score must break ties.


def find_label_issues(passes: Sequence[Evaluation], least: float) -> pd.DataFrame:
    """List the label issues, the most likely first, by the mean probability of all passes.

    The labels are those of the first pass. `score` is the probability that `given` is wrong.
    """
    truth, (candidates, _, _, probabilities) = passes[0].truth, passes[0].predictions
    may_be_missing = ~passes[0].is_true & (np.asarray(probabilities) > least / 2)
    rows, labels = np.hstack(
        [truth.nonzero(), (candidates.rows[may_be_missing], candidates.labels[may_be_missing])]
    )
    is_given = np.arange(len(rows)) < truth.nnz
    probability = np.mean([_probabilities_at(each, rows, labels) for each in passes], axis=0)
    trust = np.minimum(0.5 + truth.sum(axis=0) / (2 * _ENOUGH_ROWS), 1)[labels]
    scores = np.where(is_given, (1 - probability) * trust, probability)
    cells = pd.DataFrame(
        {"row": rows, "label": labels, "given": is_given.astype(int), "score": scores}
    )
    return cells[scores > least].sort_values(
        "score", ascending=False, kind="stable", ignore_index=True
    )


def without_least_likely(evaluation: Evaluation) -> sparse.csr_array:
    """Return the labels without the least likely ones, which would mislead a second pass."""
    truth, cells = evaluation.truth, find_label_issues([evaluation], 0.95).query("given == 1")
    ones = np.ones(len(cells), truth.dtype)
    return truth - sparse.csr_array((ones, (cells["row"], cells["label"])), truth.shape)


def _probabilities_at(evaluation: Evaluation, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return calibrated probabilities for these cells.

    Where a label is not a candidate, its probability is its share among all such rows.
    """
    candidates, _, decisions, probabilities = evaluation.predictions
    n_labels, is_true = candidates.n_labels, evaluation.is_true
    probabilities = (np.asarray(probabilities) + _TIE_BREAK * np.tanh(np.asarray(decisions))).clip(
        1e-9, 1 - 1e-9
    )
    corrections = fit_corrections(probabilities, candidates.labels, is_true, n_labels)
    missed = evaluation.by_label.relevant - np.bincount(candidates.labels, is_true, n_labels)
    unlisted = evaluation.n_rows - np.bincount(candidates.labels, minlength=n_labels)
    listed = np.append(candidates.rows.astype(np.int64) * n_labels + candidates.labels, -1)
    wanted = rows.astype(np.int64) * n_labels + labels
    places = np.searchsorted(listed[:-1], wanted)
    per_label = corrected(np.append(probabilities, 0.5)[places], corrections[:, labels])
    return np.where(listed[places] == wanted, per_label, ((missed + 0.5) / (unlisted + 1))[labels])
