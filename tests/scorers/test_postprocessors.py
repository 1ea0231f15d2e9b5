"""Each post-processor against a slow, obvious version of its definition."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.linear_model import LogisticRegression

from mlknn_mlflow import MLkNNClassifier
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.schema.labels import as_label_matrix
from mlknn_mlflow.scorers.base import Training
from mlknn_mlflow.scorers.registry import POSTPROCESSORS
from mlknn_mlflow.scorers.solvers import fit_logistic


def bayes(votes, Y, k):
    scores = np.empty(votes.shape)
    for row, label in np.ndindex(votes.shape):
        joint = []
        for value in (0, 1):
            alike = Y[:, label] == value
            prior = (1 + alike.sum()) / (2 + len(Y))
            same_votes = np.sum(votes[alike, label] == votes[row, label])
            joint.append(prior * (1 + same_votes) / (k + 1 + alike.sum()))
        scores[row, label] = joint[1] / sum(joint)
    return scores


def logistic(votes, Y, k):
    solver = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    return np.transpose(
        [solver.fit(votes / k, y).predict_proba(votes / k)[:, 1] if y.std() else y for y in Y.T]
    )


def linear(votes, Y, k):
    centred = votes - votes.mean(axis=0)
    return centred @ np.linalg.lstsq(centred, Y - Y.mean(axis=0), rcond=1e-9)[0] + Y.mean(axis=0)


def best_cut(votes, labels, k):
    def mistakes(cut):
        return np.sum((votes > cut) != labels)

    runs = [(count, list(run)) for count, run in groupby(np.arange(k + 2) - 0.5, mistakes)]
    return np.mean(min(runs)[1])


def threshold(votes, Y, k):
    cuts = np.array([[best_cut(row, labels, k)] for row, labels in zip(votes, Y, strict=True)])
    return (votes - linear(votes, cuts, k)) / k + 0.5


@st.composite
def elections(draw):
    k, shape = draw(st.integers(1, 6)), (draw(st.integers(2, 15)), draw(st.integers(1, 4)))
    votes = draw(arrays(float, shape, elements=st.integers(0, k)))
    return votes, draw(arrays(np.int8, shape, elements=st.integers(0, 1))), k


@pytest.mark.parametrize("obvious", [bayes, logistic, linear, threshold])
@given(elections())
def test_scores_follow_the_definition(obvious, election):
    votes, Y, k = election
    scorer, shares = POSTPROCESSORS[obvious.__name__](None, k), Scores.of(votes / k)
    scores = scorer.apply(scorer.learn(shares, Training(None, as_label_matrix(Y)), k), shares, k)
    np.testing.assert_allclose(scores.reshape(Y.shape), obvious(votes, Y, k), atol=1e-4)


def test_logistic_converges_on_rare_labels_that_votes_separate():
    Y = (np.random.default_rng(0).random((5000, 6)) < [0.0005, 0.002, 0.01, 0.1, 0.5, 0.99]) * 1
    weights, intercept = fit_logistic(Y.astype(float), Y)
    for label, y in enumerate(Y.T):
        expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(Y, y)
        np.testing.assert_allclose(weights[:, label], expected.coef_[0], atol=1e-3)
        assert intercept[label] == pytest.approx(expected.intercept_[0], abs=1e-3)


def test_a_row_is_not_its_own_neighbour():
    model = MLkNNClassifier(k=1).fit([[0], [1], [10], [11]], [1, 0, 1, 0])
    assert model.kneighbors()[1].ravel().tolist() == [1, 0, 3, 2]
    # Every neighbour had the other class, and Bayes' rule has learned so.
    assert model.predict([[0.1], [0.9]]).tolist() == [0, 1]


def test_exactly_half_the_votes_is_not_enough():
    model = MLkNNClassifier(2, postprocessor="half").fit([[0], [1], [9]], [[1, 1], [0, 1], [0, 0]])
    assert model.predict([[0.5]]).tolist() == [[0, 1]]


@pytest.mark.parametrize("postprocessor", POSTPROCESSORS)
@pytest.mark.parametrize("rows", [np.zeros((12, 1)), np.arange(12.0)[:, None] * 1e30])
@pytest.mark.parametrize("wide", [{}, {"scaling": "standard", "blend": 0.5, "cut_for": "macro_f1"}])
def test_constant_labels_on_degenerate_rows(postprocessor, rows, wide):
    Y = np.tile([1, 0], (12, 1))
    model = MLkNNClassifier(11, postprocessor=postprocessor, **wide).fit(rows, Y)
    np.testing.assert_array_equal(model.predict(rows), Y)
