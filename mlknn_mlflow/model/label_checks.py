"""Whether the labels of new rows are sound, judged by what a model says about those rows."""

import numpy as np
from scipy import sparse

from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.schema.shares import ShareChange

FAR_BELOW = 0.85
"""A score is far below another if less than this part of it is left."""

_LEAST_LABELLED = 0.85  # This part of the usual share of labelled rows is still no sign of a fault.
_CHANCE_LEVEL = 1 / 3  # Drift leaves a model more than this part of its lead over guessing.


def count_labelled(labels: sparse.csr_array) -> int:
    return int(np.count_nonzero(np.diff(labels.indptr)))


def score_change(
    before: float, labels_before: sparse.csr_array, now: float, labels_now: sparse.csr_array
) -> ShareChange:
    """Compare two values of micro-F1, each about as uncertain as a share of its labelled rows."""
    return ShareChange.of(before, count_labelled(labels_before), now, count_labelled(labels_now))


def not_yet_labelled(evaluation: Evaluation, training: sparse.csr_array) -> str | None:
    """Say so if rows lack their labels, rather than have none.

    Both make labelled rows rarer. But only missing labels also affect the rows that the model is
    surest of.
    """
    is_labelled, n_rows = np.diff(evaluation.truth.indptr) > 0, evaluation.n_rows
    usual = count_labelled(training) / training.shape[0]
    labelled = ShareChange.of(usual, training.shape[0], is_labelled.mean(), n_rows)
    if not labelled.fell_below(_LEAST_LABELLED):
        return None

    candidates, _, _, probabilities = evaluation.predictions
    logarithms = np.log1p(-np.minimum(np.asarray(probabilities), 1 - 1e-9))
    has_any = 1 - np.exp(np.bincount(candidates.rows, logarithms, n_rows))
    n_surest = int(np.ceil(n_rows * max(labelled.now / 2, usual / 4)))
    surest = np.argsort(-has_any, kind="stable")[:n_surest]
    expected = np.maximum(has_any[surest], usual).mean()
    among_surest = ShareChange.of(expected, training.shape[0], is_labelled[surest].mean(), n_surest)
    # The border lies halfway between no loss and the loss that all rows show.
    if not among_surest.fell_below((1 + labelled.now / usual) / 2):
        return None
    return (
        f"{labelled.rest.in_words('the rows have no label')}, although the model expects labels. "
        "Leave out the rows that are not labelled yet"
    )


def not_their_labels(
    evaluation: Evaluation, training: sparse.csr_array, recorded: float
) -> str | None:
    """Say so if the model does hardly better on these rows than it would on shuffled labels."""
    counts, score = evaluation.by_label, METRICS["micro_f1"].of(evaluation)
    if not score_change(recorded, training, score, evaluation.truth).fell_below(FAR_BELOW):
        return None
    usual = training.sum(axis=0) / training.shape[0]
    lead = score - _f1_by_chance(counts.relevant, counts.predicted) / evaluation.n_rows
    if lead > _CHANCE_LEVEL * (recorded - _f1_by_chance(usual, usual)):
        return None
    return (
        f"they do not fit the rows, as when they are shifted or shuffled. The model's "
        f"micro_f1 on them is {score:.2f}, against {recorded:.2f} in training"
    )


def _f1_by_chance(relevant: np.ndarray, predicted: np.ndarray) -> float:
    """Give the micro-F1 of labels and predictions that have these rates, but are unrelated."""
    return float(2 * (relevant @ predicted.astype(float)) / (relevant.sum() + predicted.sum()))
