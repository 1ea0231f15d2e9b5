"""The precision target, novelty, blank rows and reasons."""

import re
from statistics import mode

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from mlknn_mlflow import InputError, MLkNNClassifier, load_model, multilabel_metrics, save_model
from mlknn_mlflow.flavor.answers import answer
from mlknn_mlflow.model.monitoring import Monitor
from tests.scorers.test_learned import WORDS, questions
from tests.support import mixed_table


def noisy(n_rows, seed):
    """Label 0 is clean, and label 1 is missing from a third of its rows."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    Y = X + random.normal(0, 0.4, X.shape) > 0.3
    Y[:, 1] &= random.random(n_rows) > 0.33
    return X, Y.astype(int)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("target", [0.8, 0.95])
def test_the_precision_holds_on_new_rows(seed, target):
    model = MLkNNClassifier(30, postprocessor="linear", min_precision=target).fit(
        *noisy(3_000, seed)
    )
    X, Y = noisy(20_000, 99)
    found = multilabel_metrics(Y, model.predict(X))
    assert target - 0.005 < found["micro_precision"] < target + 0.07
    assert found["micro_recall"] > 0.25
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) > 0)


def test_an_unreliable_label_is_held_back_and_that_is_stored(tmp_path):
    X, Y = noisy(3_000, 0)
    save_model(MLkNNClassifier(30, min_precision=0.95).fit(X, Y), tmp_path)
    clean, unreliable, _ = load_model(tmp_path).predict(X).sum(axis=0)
    assert unreliable < clean / 20


def test_a_precision_out_of_reach_applies_nothing():
    X, Y = noisy(300, 0)
    assert not MLkNNClassifier(min_precision=0.9).fit(X, Y[::-1]).predict(X).any()


def test_classes_cannot_abstain():
    with pytest.raises(InputError, match="0/1 columns"):
        MLkNNClassifier(min_precision=0.9).fit([[0], [1], [2]], ["a", "b", "a"])


def test_copies_among_the_training_rows_do_not_make_new_rows_seem_strange():
    X = np.random.default_rng(0).normal(size=(1_000, 8))
    model = MLkNNClassifier().fit(X[:500].repeat(3, axis=0), X[:500, :2].repeat(3, axis=0) > 0)
    assert 0.02 < np.mean(model.novelty(X[500:]) > 0.95) < 0.09


def test_novelty_is_uniform_on_ordinary_rows_and_high_on_others():
    model = MLkNNClassifier().fit(*noisy(3_000, 0))
    X = noisy(3_000, 1)[0]
    assert np.quantile(model.novelty(X), [0.25, 0.5, 0.95]) == pytest.approx(
        [0.25, 0.5, 0.95], abs=0.04
    )
    assert model.novelty(X + 8).min() > 0.99
    assert model.novelty(X[:1]) == model.novelty(X)[:1]


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_novelty_hides_the_training_rows_and_sees_another_scale(distance):
    X = np.random.default_rng(0).normal(size=(800, 40))
    model = MLkNNClassifier(distance=distance).fit(X[:400], X[:400, :2] > 0)
    assert 0.42 < roc_auc_score(np.repeat([0, 1], 400), model.novelty(X)) < 0.58
    assert model.novelty(X * 1000).min() > 0.95


@pytest.fixture(scope="module", params=["learned", "half"])
def tagger(request):
    table = questions(2_000)
    model = MLkNNClassifier(distance="cosine", postprocessor=request.param, cut_for="micro_f1")
    return model.fit(table["text"].tolist(), table["tags"])


def test_foreign_words_make_a_text_novel(tagger):
    own = questions(500, 1)["text"]
    novelty = tagger.novelty([*own, *(own + " with some other words")])
    assert roc_auc_score(np.repeat([0, 1], 500), novelty) > 0.95
    assert 0.02 < np.mean(novelty[:500] > 0.95) < 0.09


def test_a_row_with_nothing_known_gets_no_label(tagger):
    texts = ["", None, "qwxz zzyq?", "今日はいい天気ですね!"]
    assert not tagger.predict(texts).any()
    assert tagger.predict_proba(texts).max() < 0.05
    assert tagger.novelty(texts).tolist() == [1] * 4


def test_common_blanks_are_a_pattern_like_any_other():
    X, Y = [[np.nan]] * 20 + [[-5.0], [5.0]] * 20, [[1, 0]] * 20 + [[0, 1]] * 40
    assert MLkNNClassifier().fit(X, Y).predict([[np.nan]]).tolist() == [[1, 0]]


def test_reasons_name_the_tags_own_words_and_rows(tagger):
    table = questions(20, 1)
    training = questions(2_000)["tags"].str.split("|")
    found = [reason for row in tagger.reasons(table["text"].tolist()) for reason in row]
    assert len(found) > 25
    are_own = []
    for reason in found:
        tag = int(reason["label"][1:])
        are_own += [each["word"] in WORDS[3 * tag : 3 * tag + 3] for each in reason["features"][:1]]
        assert reason["rows"]
        assert all(reason["label"] in training[int(row["id"])] for row in reason["rows"])
        assert sum(each["share"] for each in reason["shares"]) == pytest.approx(1)
    assert np.mean(are_own) > 0.85


@pytest.mark.parametrize("partner", ["ridge", "trees"])
def test_reasons_name_the_column_that_drives_a_label(partner):
    table = mixed_table(300).drop(columns=["id", "day"])
    X = table.drop(columns="tags")
    model = MLkNNClassifier(postprocessor="half", scaling="standard", blend=0.8, partner=partner)
    reasons = [each for row in model.fit(X, table["tags"]).reasons(X[:12]) for each in row]
    own = [each for each in reasons if each["label"] == "C++"]
    assert mode(each["features"][0]["column"] for each in own) == "colour"
    assert [each["scorer"] for each in own[0]["shares"]] == ["votes", partner]
    assert own[0]["shares"][1]["share"] > 0.5


def test_details_add_to_the_usual_answer():
    X, Y = noisy(1_000, 0)
    model = MLkNNClassifier(30, min_precision=0.95).fit(X, Y)
    usual, whole = (
        answer(model, X, details=each, probabilities=each).as_lists() for each in (False, True)
    )
    assert list(whole) == ["labels", "scores", "review", "novelty", "p_0", "p_1", "p_2"]
    pd.testing.assert_frame_equal(whole[list(usual)], usual)
    expected = (model.predict_proba(X) >= 0.25) & (model.predict(X) == 0)
    assert [sorted(map(int, row)) for row in whole["review"]] == [
        np.flatnonzero(row).tolist() for row in expected
    ]
    np.testing.assert_array_equal(whole["p_1"], model.predict_proba(X)[:, 1])


@pytest.mark.parametrize(
    ("shift", "said"),
    [([0, 0, 0], None), ([1, 0, 0], "other rates (0 "), ([0, 0, 2], "unfamiliar")],
)
def test_drift_is_told_only_where_there_is_some(shift, said):
    model = MLkNNClassifier(cut_for="micro_f1").fit(*noisy(2_000, 0))
    X, watcher = noisy(1_000, 1)[0] + shift, Monitor(model)
    watcher.add_rows(X)
    watcher.add_predictions(model.predict(X).nonzero()[1], len(X))
    findings = watcher.findings()
    assert findings.problems == {}
    assert said in findings.warning if said else findings.warning is None


def test_a_file_in_parts_is_judged_by_rows_from_all_of_them():
    watcher = Monitor(MLkNNClassifier().fit(*noisy(2_000, 0)))
    for part in range(8):
        watcher.add_rows(noisy(4_000, part + 1)[0] + [0, 0, 9 * (part >= 2)])
    assert re.match(r"7\d% of its values lie outside", watcher.findings().problems["x2"])
