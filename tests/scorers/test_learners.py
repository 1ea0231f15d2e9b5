"""Each learner against its definition, written out the slow way."""

import warnings
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.special import entr, softmax
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlknn_mlflow import CalibratedLabelRanking, InputError
from mlknn_mlflow.model import LearnerClassifier
from mlknn_mlflow.scorers.estimators import BASES, BinaryModel

X, Y = make_multilabel_classification(150, 8, n_classes=4, random_state=0)
NEW = X + np.random.default_rng(0).normal(size=X.shape)
POINTS, CLASSES = make_classification(150, 8, n_informative=5, n_classes=4, random_state=0)


def logistic(rows, y):
    return LogisticRegression(max_iter=200).fit(rows, y)


def chance(model, rows):
    return model.predict_proba(rows)[:, 1]


@parametrize_with_checks([CalibratedLabelRanking()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_binary_relevance_fits_each_label_alone():
    expected = np.column_stack([chance(logistic(X, label), NEW) for label in Y.T])
    actual = LearnerClassifier("binary_relevance").fit(X, Y).decision_function(NEW)
    np.testing.assert_allclose(actual + 0.5, expected, atol=1e-6)


@pytest.mark.parametrize("chains", [1, 3])
def test_a_chain_learns_from_true_earlier_labels_and_uses_predicted_ones(chains):
    expected = np.zeros(Y.shape)
    for seed in range(chains):
        known, guessed = X, NEW
        for label in np.random.RandomState(seed).permutation(4):
            probabilities = chance(logistic(known, Y[:, label]), guessed)
            expected[:, label] += probabilities / chains
            known, guessed = np.c_[known, Y[:, label]], np.c_[guessed, probabilities > 0.5]
    actual = LearnerClassifier("classifier_chain", chains=chains).fit(X, Y).decision_function(NEW)
    np.testing.assert_allclose(actual + 0.5, expected, atol=1e-6)


@pytest.mark.parametrize("base", [LogisticRegression(max_iter=200), RidgeClassifier()])
def test_label_ranking_predicts_the_labels_with_more_wins_than_the_virtual_one(base):
    labels = np.c_[Y, np.full(len(Y), 0.5)]  # the virtual label lies between 0 and 1
    wins, beats_virtual = np.zeros(labels.shape), []
    for first, second in combinations(range(5), 2):
        differ = labels[:, first] != labels[:, second]
        won = base.fit(X[differ], (labels[:, first] > labels[:, second])[differ]).predict(NEW)
        wins[:, first] += won
        wins[:, second] += ~won
        beats_virtual += [won] * (second == 4)
    lead = wins[:, :4] - wins[:, 4:]
    model = CalibratedLabelRanking(base).fit(X, Y)
    expected = np.where(lead == 0, np.transpose(beats_virtual), lead > 0)
    np.testing.assert_array_equal(model.predict(NEW), expected)
    ranked = np.take_along_axis(lead, model.decision_function(NEW).argsort(axis=1), axis=1)
    assert (np.diff(ranked, axis=1) >= 0).all()


def test_the_tree_splits_where_the_summed_entropy_is_least():
    def entropy(side):
        shares = Y[side].mean(axis=0)
        return side.sum() * (entr(shares) + entr(1 - shares)).sum()

    splits = [column <= cut for column in X.T for cut in np.unique(column)[:-1]]
    left = min(splits, key=lambda side: entropy(side) + entropy(~side))
    expected = np.where(left[:, None], Y[left].mean(axis=0), Y[~left].mean(axis=0))
    actual = LearnerClassifier("mldt", max_depth=1).fit(X, Y).decision_function(X)
    np.testing.assert_allclose(actual + 0.5, expected)


def test_softmax_normalises_linear_scores():
    linear = logistic(POINTS, CLASSES)
    expected = softmax(POINTS @ linear.coef_.T + linear.intercept_, axis=1)
    actual = LearnerClassifier("softmax").fit(POINTS, CLASSES).predict_proba(POINTS)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_one_vs_one_chooses_a_class_with_the_most_votes():
    votes, rows = np.zeros((150, 4)), np.arange(150)
    for pair in combinations(range(4), 2):
        among = np.isin(CLASSES, pair)
        votes[rows, logistic(POINTS[among], CLASSES[among]).predict(POINTS)] += 1
    chosen = LearnerClassifier("one_vs_one").fit(POINTS, CLASSES).predict(POINTS)
    np.testing.assert_array_equal(votes[rows, chosen], votes.max(axis=1))


def test_one_vs_rest_chooses_the_most_confident_class():
    probabilities = [chance(logistic(POINTS, np.equal(CLASSES, one)), POINTS) for one in range(4)]
    chosen = LearnerClassifier("one_vs_rest").fit(POINTS, CLASSES).predict(POINTS)
    np.testing.assert_array_equal(chosen, np.argmax(probabilities, axis=0))


@pytest.mark.filterwarnings("ignore:Label")
def test_ecoc_chooses_the_nearest_code_word():
    codes = OutputCodeClassifier(BinaryModel(SVC()), code_size=4, random_state=0)
    chosen = LearnerClassifier("ecoc", base="svm", code_size=4).fit(POINTS, CLASSES).predict(POINTS)
    np.testing.assert_array_equal(chosen, codes.fit(POINTS, CLASSES).predict(POINTS))


@pytest.mark.parametrize(
    ("model", "plain"),
    [
        (LearnerClassifier("logistic", C=0.01), LogisticRegression(C=0.01)),
        (LearnerClassifier("svm", C=3), SVC(C=3)),
        (LearnerClassifier("svm", kernel="linear"), LinearSVC()),
        (LearnerClassifier("knn", k=3), KNeighborsClassifier(3)),
    ],
)
def test_a_binary_learner_is_scikit_learns(model, plain):
    y = np.array(["no", "yes"])[Y[:, 0]]
    np.testing.assert_array_equal(model.fit(X, y).predict(NEW), plain.fit(X, y).predict(NEW))


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize(
    "learner", ["binary_relevance", "classifier_chain", "calibrated_label_ranking", "mldt"]
)
@pytest.mark.parametrize("varying", [0, 1, 3])
def test_constant_labels_and_few_sparse_rows_pass_in_silence(learner, base, varying):
    rows = sparse.eye(6, 20, format="csr")
    labels = np.c_[np.zeros(6), np.ones(6), np.eye(6)[:, :varying]]
    model = LearnerClassifier(learner, cut_for="hamming_loss")
    model.set_params(**{} if learner == "mldt" else {"base": base})
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        assert model.fit(rows, labels).predict(rows)[:, :2].tolist() == [[0, 1]] * 6
    assert shown == []


@pytest.mark.parametrize("learner", ["softmax", "one_vs_one", "one_vs_rest", "ecoc"])
def test_a_class_with_one_row_leaves_the_others_intact(learner):
    rows, classes = [[0], [0.1], [0.2], [0.3], [9], [9.1], [9.2], [9.3], [20]], list("aaaabbbbc")
    model = LearnerClassifier(learner, C=100, cut_for="micro_f1").fit(rows, classes)
    assert model.predict([[0.1], [20]]).tolist() == ["a", "c"]


def test_the_cut_is_learned_out_of_sample():
    """A full tree repeats its training labels, and must not take that for certainty."""
    noise = np.random.default_rng(0).integers(0, 2, Y.shape)
    probabilities = LearnerClassifier("mldt", cut_for="micro_f1").fit(NEW, noise).predict_proba(NEW)
    np.testing.assert_allclose(probabilities, 0.5, atol=0.1)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"learner": "forest"}, Y, "binary_relevance"),
        ({"base": "tree"}, Y, "logistic, svm, knn"),
        ({"learner": "classifier_chain", "chains": 0}, Y, "chains must be"),
        ({"C": 0}, Y, "C must be"),
        ({"learner": "softmax"}, Y, "exactly one class"),
        ({"learner": "svm"}, CLASSES, "two classes, not 4"),
    ],
)
def test_a_wrong_parameter_is_named(params, y, message):
    with pytest.raises(InputError, match=message):
        LearnerClassifier(**params).fit(X, y)
