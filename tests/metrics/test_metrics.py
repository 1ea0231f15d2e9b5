import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn import metrics as sk

from mlknn_mlflow import InputError, multilabel_metrics
from mlknn_mlflow.metrics import METRICS as WITH_TOP_RANKS

METRICS = {name: metric for name, metric in WITH_TOP_RANKS.items() if "_at_" not in name}


def obvious_metrics(truth, predicted, scores):
    """scikit-learn's value wherever it has the metric, on the rows and labels that count."""
    values = {
        "hamming_loss": sk.hamming_loss(truth, predicted),
        "subset_accuracy": sk.accuracy_score(truth, predicted),
        "micro_accuracy": sk.accuracy_score(truth.ravel(), predicted.ravel()),
    }
    both_empty = np.mean(~(truth | predicted).any(axis=1))
    jaccard = sk.jaccard_score(truth, predicted, average="samples", zero_division=0)
    values["sample_accuracy"] = jaccard + both_empty
    occurring = np.flatnonzero(truth.any(axis=0))
    averages = {"sample": "samples", "micro": "micro", "macro": "macro"}
    for prefix, average in averages.items():
        labels = occurring if prefix == "macro" else None
        if labels is None or len(labels):
            triple = sk.precision_recall_fscore_support(
                truth, predicted, average=average, labels=labels, zero_division=0
            )
            for name, value in zip(("precision", "recall", "f1"), triple, strict=False):
                values[f"{prefix}_{name}"] = value + both_empty * (prefix == "sample")
    if len(occurring):
        values["macro_accuracy"] = (truth == predicted)[:, occurring].mean()
    mixed = truth.any(axis=0) & ~truth.all(axis=0)
    if mixed.any():
        values["macro_auc"] = sk.roc_auc_score(truth[:, mixed], scores[:, mixed])
    if truth.any() and not truth.all():
        values["micro_auc"] = sk.roc_auc_score(truth.ravel(), scores.ravel())
    ranked = truth.any(axis=1) & ~truth.all(axis=1)
    if ranked.any():
        pair = truth[ranked], scores[ranked]
        values["coverage"] = sk.coverage_error(*pair) - 1
        values["ranking_loss"] = sk.label_ranking_loss(*pair)
        values["average_precision"] = sk.label_ranking_average_precision_score(*pair)
        tops = [1 - row[score == score.max()].mean() for row, score in zip(*pair, strict=True)]
        values["one_error"] = np.mean(tops)
    return {name: values.get(name, math.nan) for name in METRICS}


@st.composite
def outcomes(draw):
    shape = draw(st.integers(2, 12)), draw(st.integers(2, 6))
    tied_scores = st.integers(-2, 2).map(float)
    return (
        draw(arrays(bool, shape)),
        draw(arrays(bool, shape)),
        draw(arrays(float, shape, elements=tied_scores)),
    )


@given(outcomes())
def test_degenerate_cases_match_scikit_learn(outcome):
    assert multilabel_metrics(*outcome) == pytest.approx(obvious_metrics(*outcome), nan_ok=True)


def test_a_larger_case_matches_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.random((300, 40)) < 0.1
    scores = (truth + random.normal(size=truth.shape)).round(1)
    actual = multilabel_metrics(sparse.csr_array(truth), scores > 1, scores)
    assert len(actual) == 20
    assert actual == pytest.approx(obvious_metrics(truth, scores > 1, scores))


def test_each_direction_prefers_the_truth_to_its_opposite():
    truth = np.eye(4, dtype=int)
    right = multilabel_metrics(truth, truth, truth)
    wrong = multilabel_metrics(truth, 1 - truth, -truth)
    for name, metric in METRICS.items():
        assert metric.gain(right[name]) > metric.gain(wrong[name]) > metric.gain(math.nan)


def test_metrics_that_need_scores_are_left_out_without_them():
    missing = METRICS.keys() - multilabel_metrics(np.eye(3), np.eye(3)).keys()
    ranking = {"one_error", "coverage", "ranking_loss", "average_precision"}
    assert missing == ranking | {"macro_auc", "micro_auc"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(2), np.eye(3)), "Y_pred has the shape"),
        ((np.eye(2), np.eye(2) / 2), "only 0 and 1"),
        (([0, 1], [0, 1]), "rows, labels"),
        ((np.eye(2), np.eye(2), np.full((2, 2), np.nan)), "NaN"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        multilabel_metrics(*arguments)
