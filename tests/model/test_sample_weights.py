import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV

from mlknn_mlflow import InputError, MLkNNClassifier, load_model, save_model, scorer
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.model.examples import repeated_rows

X, Y = make_multilabel_classification(90, 8, n_classes=4, random_state=0)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X))
REPEATED = np.repeat(np.arange(len(X)), WEIGHTS)


@given(st.lists(st.floats(1e-6, 1e6), min_size=2, max_size=30))
def test_any_weights_keep_their_proportions_and_the_table_grows_only_so_far(weights):
    counts = np.bincount(repeated_rows(weights, len(weights)), minlength=len(weights))
    assert counts.sum() <= 4 * len(weights)
    assert np.abs(counts - counts.sum() * np.divide(weights, sum(weights))).max() < 1.6


def test_a_tiny_weight_counts_as_none():
    is_tiny = np.arange(len(X)) % 2 == 1
    spoiled = np.where(is_tiny[:, None], 1 - Y, Y)
    weighted = MLkNNClassifier().fit(X, spoiled, sample_weight=np.where(is_tiny, 1e-9, 1))
    without = MLkNNClassifier().fit(X[~is_tiny], Y[~is_tiny])
    np.testing.assert_array_equal(weighted.predict_proba(X), without.predict_proba(X))


@given(st.lists(st.sampled_from([0.5, 0.75, 1.3, 1.9]), min_size=1, max_size=30))
def test_moderate_weights_keep_their_proportions(weights):
    weights = np.array([0.5, *weights])
    counts = np.bincount(repeated_rows(weights, len(weights)))
    assert np.abs(counts.cumsum() - 2 * weights.cumsum()).max() <= 0.5 + 1e-9


def test_whole_weights_are_copies_that_do_not_score_each_other(tmp_path):
    copies = MLkNNClassifier(blend=0.5).fit(X[REPEATED], Y[REPEATED], groups=REPEATED)
    save_model(MLkNNClassifier(blend=0.5).fit(X, Y, sample_weight=WEIGHTS), tmp_path)
    weighted = load_model(tmp_path)
    np.testing.assert_array_equal(weighted.predict_proba(X), copies.predict_proba(X))
    kept = np.flatnonzero(WEIGHTS)
    assert weighted.kneighbors(X[kept]).indices[:, 0].tolist() == kept.tolist()
    assert weighted.explain(X[kept[-1:]])[0][0]["id"] == str(kept[-1])


def test_equal_fractions_change_nothing():
    weighted = MLkNNClassifier().fit(X, Y, sample_weight=np.full(len(X), 1 / len(X)))
    np.testing.assert_array_equal(
        weighted.predict_proba(X), MLkNNClassifier().fit(X, Y).predict_proba(X)
    )


@pytest.mark.parametrize("weights", [WEIGHTS[1:], -WEIGHTS, WEIGHTS * np.nan, WEIGHTS * 0])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(InputError, match="sample_weight"):
        MLkNNClassifier().fit(X, Y, sample_weight=weights)


@pytest.mark.parametrize("name", METRICS)
def test_a_weighted_score_is_that_of_repeated_rows(name):
    model, score = MLkNNClassifier().fit(X, Y), scorer(name)
    expected = score(model, X[REPEATED], Y[REPEATED])
    assert score(model, X, Y, sample_weight=WEIGHTS / 7) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_meta_estimators_hand_weights_on():
    scoring = {"f1": scorer("micro_f1"), "ranks": scorer("ranking_loss")}
    search = GridSearchCV(MLkNNClassifier(), {"k": [3, 9]}, scoring=scoring, refit="f1", cv=3)
    weighted = search.fit(X, Y, sample_weight=WEIGHTS).best_score_
    assert 0.5 < weighted != search.fit(X, Y).best_score_
    assert (
        AdaBoostClassifier(MLkNNClassifier(), n_estimators=3).fit(X, Y[:, 0]).score(X, Y[:, 0])
        > 0.7
    )
