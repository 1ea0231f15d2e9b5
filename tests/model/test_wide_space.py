"""The stages that the wide space adds, each against a slow, obvious version."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from mlknn_mlflow import MLkNNClassifier, load_dataset, load_model, multilabel_metrics, save_model
from mlknn_mlflow.features.space import FEATURE_WEIGHTS, SCALINGS
from mlknn_mlflow.metrics import Scores
from mlknn_mlflow.model.threshold import Threshold
from mlknn_mlflow.neighbors.pairwise import ManhattanTable
from mlknn_mlflow.schema.labels import as_label_matrix
from mlknn_mlflow.scorers.base import Training
from mlknn_mlflow.scorers.registry import RIDGES
from tests.support import answers_of, numeric_table

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 7)) * (RANDOM.random((60, 7)) < 0.5)
Y = (X[:, :3] + RANDOM.normal(0, 0.5, (60, 3)) > 0).astype(np.int8)
FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])


@FORMS
@given(arrays(float, st.tuples(st.integers(1, 9), st.integers(1, 9)), elements=st.integers(-3, 3)))
def test_manhattan_table(form, rows):
    distances = ManhattanTable(form(rows)).distances(form(rows[::-1] / 2))
    np.testing.assert_allclose(distances, cdist(rows[::-1] / 2, rows, "cityblock"))


@FORMS
def test_kernel_ridge_leaves_each_row_out_exactly(form):
    ridge, training = RIDGES["kernel"](), Training(form(X), as_label_matrix(Y))
    fitted = ridge.fit(training)
    left_out = ridge.out_of_sample(fitted, training).matrix
    peer = KernelRidge(alpha=0.3, kernel="laplacian", gamma=1 / cdist(X, X, "cityblock").mean())
    centred = Y - Y.mean(axis=0)
    for row in (0, 31):
        others = np.arange(60) != row
        expected = peer.fit(X[others], centred[others]).predict(X[[row]])[0] + Y.mean(axis=0)
        np.testing.assert_allclose(left_out[row], expected)
    scores = ridge.score(fitted, form(X / 2)).matrix
    np.testing.assert_allclose(scores, peer.fit(X, centred).predict(X / 2) + Y.mean(axis=0))


@FORMS
def test_landmarks_at_every_row_give_the_exact_fit(form, monkeypatch):
    ridge, training = RIDGES["kernel"](), Training(form(X), as_label_matrix(Y))
    exact = ridge.score(ridge.fit(training), form(X / 2)).matrix
    monkeypatch.setattr("mlknn_mlflow.scorers.ridges.MOST_EXACT_ROWS", 10)
    np.testing.assert_allclose(
        ridge.score(ridge.fit(training), form(X / 2)).matrix, exact, atol=0.01
    )


def test_landmarks_score_each_group_unseen_and_are_stored(monkeypatch, tmp_path):
    monkeypatch.setattr("mlknn_mlflow.scorers.ridges.MOST_EXACT_ROWS", 10)
    monkeypatch.setattr("mlknn_mlflow.scorers.ridges._LANDMARKS", 150)
    random, groups = np.random.default_rng(0), np.arange(600) // 3
    rows, labels = random.normal(size=(200, 20))[groups], random.integers(2, size=(200, 2))[groups]
    labels[:, 0] = rows[:, 0] > 0
    model = MLkNNClassifier(postprocessor="half", blend=1).fit(rows, labels, groups=groups)
    learnable, noise = model.leave_one_out().aucs
    assert (learnable > 0.9, noise < 0.6) == (True, True)
    save_model(model, tmp_path)
    np.testing.assert_array_equal(
        load_model(tmp_path).predict_proba(rows), model.predict_proba(rows)
    )


@FORMS
def test_linear_ridge_scores_each_fifth_unseen(form):
    ridge, training = RIDGES["linear"](), Training(form(X + 3), as_label_matrix(Y))
    left_out = ridge.out_of_sample(ridge.fit(training), training).matrix
    held = np.arange(60) % 5 == 2
    peer = Ridge(alpha=3 * X[~held].var(axis=0).sum()).fit(X[~held], Y[~held])
    np.testing.assert_allclose(left_out[held], peer.predict(X[held]), atol=0.02)


@FORMS
def test_feature_weights(form):
    correlations = np.corrcoef(X, Y, rowvar=False)[:7, 7:]
    rows = form(np.column_stack([X, np.full(60, 0.1)]))
    largest = [*np.abs(correlations).max(axis=1), 0]
    np.testing.assert_allclose(FEATURE_WEIGHTS["correlation"](rows, as_label_matrix(Y)), largest)
    lengths = [*np.linalg.norm(correlations * Y.std(axis=0), axis=1), 0]
    np.testing.assert_allclose(FEATURE_WEIGHTS["covariance"](rows, as_label_matrix(Y)), lengths)


def test_votes_fall_linearly_to_the_next_neighbour():
    model = MLkNNClassifier(2, postprocessor="half", vote_weights="distance")
    model.fit([[1], [3], [4], [9]], np.eye(4))
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.75, 0.25, 0, 0]], atol=1e-8)


@pytest.mark.parametrize("scaling", ["standard", "quantile"])
def test_scaling_makes_units_irrelevant(scaling):
    rows = RANDOM.normal(size=(60, 3))
    plain, converted = (
        MLkNNClassifier(scaling=scaling).fit(table, Y).kneighbors()[1]
        for table in (rows, rows * [1, 1e6, 1e-3] + [0, 1.7e9, 0])
    )
    assert (plain == converted).mean() > 0.98  # ranks can tie


@pytest.mark.parametrize("scaling", SCALINGS)
def test_sparse_data_stays_sparse_whatever_its_container(scaling):
    counts = RANDOM.poisson(0.05, (60, 80))
    params = {"scaling": scaling, "feature_weights": "correlation", "blend": 0.5}
    dense, packed = (
        MLkNNClassifier(**params).fit(rows, Y) for rows in (counts, sparse.coo_array(counts))
    )
    assert sparse.issparse(dense.fitted_.training.rows)
    np.testing.assert_array_equal(answers_of(dense, counts), answers_of(packed, counts))


def test_text_without_spaces_and_dates_are_compared_by_content():
    table = pd.DataFrame({"text": ["我们今天去海边看日落了", "他们昨天在山上看到大雪"] * 10})
    model = MLkNNClassifier(3, "cosine").fit(table, ["sea", "mountain"] * 10)
    assert model.predict(pd.DataFrame({"text": ["海边", "山上"]})).tolist() == ["sea", "mountain"]

    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900)})
    model = MLkNNClassifier(scaling="standard").fit(days, days["day"].dt.day_of_week > 4)
    assert model.predict(pd.DataFrame({"day": ["2021-03-06", "2021-03-10"]})).tolist() == [1, 0]


@pytest.mark.parametrize("objective", ["micro_f1", "macro_f1", "sample_f1", "hamming_loss"])
def test_the_threshold_is_about_as_good_as_any(objective):
    chances = RANDOM.beta(0.6, 2, (4000, 5))
    truth = RANDOM.random(chances.shape) < chances
    scores = chances**2
    threshold = Threshold.fit(Scores.of(scores), as_label_matrix(truth), objective)
    _, chosen, _, probabilities = threshold.decide(Scores.of(scores), multiclass=False)
    values = [multilabel_metrics(truth, scores > at)[objective] for at in np.linspace(0, 1, 50)]
    best = min(values) if objective == "hamming_loss" else max(values)
    found = multilabel_metrics(truth, chosen.reshape(truth.shape))[objective]
    assert found == pytest.approx(best, abs=0.015)
    assert np.abs(probabilities - chances.ravel()).mean() < 0.025


def test_every_row_gets_a_label_only_where_all_training_rows_have_one():
    table = numeric_table(400)
    for rows, always in ((table[table["tags"] != ""], True), (table, False)):
        data = load_dataset(rows, "tags")
        model = MLkNNClassifier(postprocessor="half", cut_for="sample_f1").fit(data.X, data.Y)
        unlike_any = np.full((1, 6), -9.0) * [1, 1, 1, 1, 0, 0]
        assert model.predict(unlike_any).any() == always
