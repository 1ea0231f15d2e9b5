import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from mlknn_mlflow import InputError, MLkNNClassifier, multilabel_metrics, scorer
from mlknn_mlflow.metrics import Evaluation, metrics_of
from mlknn_mlflow.metrics.curves import calibration, precision_by_recall
from mlknn_mlflow.metrics.intervals import intervals
from mlknn_mlflow.metrics.table import evaluation_of


def made_up(rows, labels=7):
    random = np.random.default_rng(0)
    truth = random.random((rows, labels)) < 0.3
    scores = 0.3 * truth + 0.7 * random.random(truth.shape)
    return truth, scores > 0.5, scores


TRUTH, CHOSEN, SCORES = made_up(300)
EVALUATION = evaluation_of(TRUTH, CHOSEN, SCORES)


@pytest.mark.parametrize("depth", [1, 3, 5])
def test_top_metrics_equal_a_full_sort_with_ties_against_the_model(depth):
    truth, scores = TRUTH[TRUTH.any(axis=1)], SCORES[TRUTH.any(axis=1)]
    hits = np.take_along_axis(truth, np.lexsort((truth, -scores.round(1))), 1)[:, :depth].sum(1)
    tied = metrics_of(evaluation_of(TRUTH, CHOSEN, SCORES.round(1)))
    assert tied[f"precision_at_{depth}"] == pytest.approx(hits.mean() / depth)
    assert tied[f"recall_at_{depth}"] == pytest.approx((hits / truth.sum(axis=1)).mean())
    ndcg = reference.ndcg_score(truth, scores, k=depth)
    assert metrics_of(EVALUATION)[f"ndcg_at_{depth}"] == pytest.approx(ndcg)


def test_the_per_label_table_equals_scikit_learns():
    table = EVALUATION.per_label(list("abcdefg"))
    expected = reference.precision_recall_fscore_support(TRUTH, CHOSEN)
    np.testing.assert_allclose(table[["precision", "recall", "f1", "support"]].T, expected)
    np.testing.assert_allclose(table["auc"], reference.roc_auc_score(TRUTH, SCORES, average=None))


def test_confusions_pair_a_missed_label_with_a_wrong_one():
    truth = np.array([[1, 0, 0], [1, 0, 0], [0, 0, 1], [1, 0, 0]], dtype=bool)
    chosen = np.array([[0, 1, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]], dtype=bool)
    pairs = evaluation_of(truth, chosen).confusions(list("abc"), 5)
    assert pairs.to_numpy().tolist() == [["a", "b", 2], ["c", "a", 1]]


def test_the_curves_lie_on_scikit_learns():
    precision, recall, _ = reference.precision_recall_curve(TRUTH.ravel(), SCORES.ravel())
    points = set(zip(*precision_by_recall(TRUTH, SCORES, TRUTH.sum()), strict=True))
    assert len(points) == 100
    assert points <= set(zip(recall, precision, strict=True))
    happened, said = calibration_curve(TRUTH.ravel(), SCORES.ravel(), n_bins=10)
    np.testing.assert_allclose(calibration(TRUTH, SCORES)[:2], [said, happened])


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_labels_that_are_no_candidates_count_as_ranked_last(share):
    is_listed = np.random.default_rng(1).random(TRUTH.shape) < share
    listed = EVALUATION.predictions.select(np.flatnonzero(is_listed), is_listed.sum(axis=1))
    whole = evaluation_of(TRUTH, CHOSEN & is_listed, np.where(is_listed, SCORES, -1))
    assert metrics_of(Evaluation(EVALUATION.truth, listed)) == pytest.approx(metrics_of(whole))


@pytest.mark.parametrize("rows", [300, 20_000])
def test_an_interval_is_as_wide_as_theory_says(rows):
    evaluation = evaluation_of(*made_up(rows))
    values = metrics_of(evaluation)
    low, high = intervals(evaluation, values)["subset_accuracy"]
    share = values["subset_accuracy"]
    assert low < share < high
    assert high - low == pytest.approx(3.92 * np.sqrt(share * (1 - share) / rows), rel=0.2)


@pytest.mark.parametrize("groups", [300, 5_000])
def test_copies_within_a_group_do_not_narrow_an_interval(groups):
    evaluation = evaluation_of(*(part.repeat(9, axis=0) for part in made_up(groups)))
    values = metrics_of(evaluation)
    low, high = intervals(evaluation, values, np.arange(groups).repeat(9))["subset_accuracy"]
    share = values["subset_accuracy"]
    assert high - low == pytest.approx(3.92 * np.sqrt(share * (1 - share) / groups), rel=0.25)


def test_every_scorer_gives_its_metric_with_losses_negated():
    model = MLkNNClassifier().fit(SCORES, TRUTH)
    values = multilabel_metrics(TRUTH, model.predict(SCORES), model.decision_function(SCORES))
    losses = {"hamming_loss", "one_error", "coverage", "ranking_loss"}
    for name, value in values.items():
        assert scorer(name)(model, SCORES, TRUTH) == (-value if name in losses else value)
    with pytest.raises(InputError, match="no metric 'f2'"):
        scorer("f2")


def test_scorers_take_forests_with_constant_labels_and_single_label_models():
    Y = np.column_stack([TRUTH[:, 0], np.zeros(300), np.ones(300)]).astype(int)
    forest = RandomForestClassifier(3, bootstrap=False, random_state=0).fit(SCORES, Y)
    assert scorer("micro_auc")(forest, SCORES, Y) == 1
    y = np.where(TRUTH[:, 0], "yes", "no")
    binary = LogisticRegression().fit(SCORES, y)
    auc = reference.roc_auc_score(y, binary.decision_function(SCORES))
    assert scorer("macro_auc")(binary, SCORES, y) == pytest.approx(auc)
    assert scorer("subset_accuracy")(binary, SCORES, y) == binary.score(SCORES, y)


def test_a_model_of_tags_is_scored_on_tags():
    tags = [list(np.array(list("abcdefg"))[row]) for row in TRUTH]
    model = MLkNNClassifier().fit(SCORES, tags)
    assert scorer("micro_f1")(model, SCORES, tags) == scorer("micro_f1")(model, SCORES, TRUTH)
    assert model.score(SCORES, tags) == model.score(SCORES, TRUTH) > 0
