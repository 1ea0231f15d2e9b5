"""Whether the labels of new rows are valid, judged by what a model predicts for those rows.

In each evaluation the first labels are the model's, in its order. Any further ones are new to it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.schema.column_checks import FEWEST_ROWS
from mlknn_mlflow.schema.distribution import ShareChange, percent, share
from mlknn_mlflow.wording import listed

FAR_BELOW = 0.85
"""A score is far below another if less than this part of it is left."""

_LEAST_LABELLED = 0.85  # This part of the usual share of labelled rows is still no sign of a fault.
_CHANCE_LEVEL = 1 / 3  # After drift, a model keeps more than this part of its gain over chance.
_SURE = 0.7  # This is a probability, for a label or against it.
_LEAST_CONFIRMED = 0.2  # Even a label that now follows another rule confirms this part by chance.
# A team adds a few labels at a time. Many more, on many rows, come from a wrongly written column.
_MOST_NEW_LABELS, _MOST_ROWS_WITH_FURTHER_LABELS = 3, 0.1


def label_problem(
    evaluation: Evaluation, training: sparse.csr_array, names: Sequence[str], recorded: float | None
) -> str | None:
    """Give the first fault found, given the model's training labels, their names and its score."""
    if problem := _many_new_labels(evaluation, training):
        return problem
    # A new label may rightly take the place of the model's own, so its rows are not judged.
    is_judged = np.diff(evaluation.truth[:, len(names) :].indptr) == 0
    if is_judged.sum() < FEWEST_ROWS:
        return None
    evaluation = evaluation if is_judged.all() else evaluation.of_rows(is_judged)
    if labelled := missing_labels(evaluation, training):
        return (
            f"{labelled.rest.in_words('the rows have no label')}, although the model expects "
            "labels. Leave out the rows that are not labelled yet"
        )
    if recorded and (problem := _labels_of_other_rows(evaluation, training, recorded)):
        return problem
    return _contradicted_labels(evaluation, training, names)


def score_change(
    before: float, labels_before: sparse.csr_array, now: float, labels_now: sparse.csr_array
) -> ShareChange:
    """Compare two values of micro-F1, each about as uncertain as a share of its labelled rows."""
    n_before, n_now = (_are_labelled(each).sum() for each in (labels_before, labels_now))
    return ShareChange.of(before, n_before, now, n_now)


def missing_labels(evaluation: Evaluation, training: sparse.csr_array) -> ShareChange | None:
    """Give the share of rows with one of the model's labels, if labels are missing from others.

    That share also falls when fewer rows deserve a label. But then the rows that the model is
    surest of still have their labels.
    """
    is_labelled = _are_labelled(evaluation.truth[:, : training.shape[1]])
    usual, n_rows = _are_labelled(training).mean(), evaluation.n_rows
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
    return labelled if among_surest.fell_below((1 + labelled.now / usual) / 2) else None


def _many_new_labels(evaluation: Evaluation, training: sparse.csr_array) -> str | None:
    """Rare labels keep appearing, about as often as training had a label only once (Good, 1953)."""
    new = evaluation.truth[:, training.shape[1] :]
    uses = new.sum(axis=0)
    further = new[:, np.argsort(-uses, kind="stable")[_MOST_NEW_LABELS:]]
    usual = _are_labelled(training[:, training.sum(axis=0) == 1]).mean()
    change = ShareChange.of(
        usual, training.shape[0], _are_labelled(further).mean(), evaluation.n_rows
    )
    if not change.rose(max(_MOST_ROWS_WITH_FURTHER_LABELS, usual)):
        return None
    return (
        f"{percent(_are_labelled(new).mean())} of the rows have one of {np.count_nonzero(uses):,} "
        "new labels, as when tags are cut off or joined by another separator"
    )


def _labels_of_other_rows(
    evaluation: Evaluation, training: sparse.csr_array, recorded: float
) -> str | None:
    """Find out whether the model does hardly better than it would on shuffled labels."""
    counts, score = evaluation.by_label, METRICS["micro_f1"].of(evaluation)
    if not score_change(recorded, training, score, evaluation.truth).fell_below(FAR_BELOW):
        return None
    usual = training.sum(axis=0) / training.shape[0]
    gain = score - _f1_by_chance(counts.relevant, counts.predicted) / evaluation.n_rows
    if gain > _CHANCE_LEVEL * (recorded - _f1_by_chance(usual, usual)):
        return None
    return (
        "they do not fit the rows, as when they are shifted or shuffled. The model's micro_f1 on "
        f"them is {score:.2f}, against {recorded:.2f} in training"
    )


def _contradicted_labels(
    evaluation: Evaluation, training: sparse.csr_array, names: Sequence[str]
) -> str | None:
    """Find single labels that are absent where the model is sure of them, or are on every row."""
    labels, n_labels = evaluation.predictions.candidates.labels, len(names)
    probabilities, is_true = np.asarray(evaluation.predictions.probabilities), evaluation.is_true

    def are_unconfirmed(expected: np.ndarray, observed: np.ndarray, fewest: Any) -> np.ndarray:
        is_sure = expected >= _SURE
        n_sure, before, now = (
            np.bincount(labels[is_sure], values[is_sure], n_labels)
            for values in (is_sure, expected, observed)
        )
        change = ShareChange.of(
            share(before, n_sure), training.sum(axis=0), share(now, n_sure), n_sure, n_labels
        )
        return change.fell_below(_LEAST_CONFIRMED) & (n_sure >= fewest)

    is_absent = are_unconfirmed(probabilities, is_true, fewest=0)
    # In a file of one class every row has its label, but the model rejects it far less than usual.
    usually_without = evaluation.n_rows * (1 - training.sum(axis=0) / training.shape[0])
    is_everywhere = are_unconfirmed(1 - probabilities, ~is_true, _SURE * usually_without)
    for are_wrong, fault in (
        (is_absent, "missing from nearly all rows where the model is sure of them"),
        (is_everywhere, "on nearly all rows where the model is sure that they do not belong"),
    ):
        if are_wrong.any():
            return f"these are {fault}: {listed(np.array(names)[are_wrong].tolist())}"
    return None


def _are_labelled(labels: sparse.csr_array) -> np.ndarray:
    return np.diff(labels.indptr) > 0


def _f1_by_chance(relevant: np.ndarray, predicted: np.ndarray) -> float:
    """Give the micro-F1 of labels and predictions that have these rates, but are unrelated."""
    return float(2 * share(relevant @ predicted.astype(float), relevant.sum() + predicted.sum()))
