import numpy as np
import pytest

from mlknn_mlflow import InputError, load_dataset
from mlknn_mlflow.data import stratified_folds
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.tuning import resources
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.validation import Validation
from tests.support import mixed_table, numeric_table

DATA = load_dataset(numeric_table(), labels="tags")


def finished(data=DATA, **settings):
    search = Search(data, Settings(**settings))
    list(search.run())
    return search


def points(search):
    return [tuple(trial.params.values()) for trial in search.trials]


@pytest.mark.parametrize("space", ["paper", "wide"])
def test_classic_mlknn_comes_first_and_no_point_twice(space):
    tried = points(finished(trials=40, space=space))
    assert tried[0] == (10, "euclidean", "bayes")
    assert len(set(tried)) == 40


def test_a_narrowed_space_is_used_up_and_never_left():
    narrowing = {"k": "3:5", "distance": "cosine", "postprocessor": "half, Linear"}
    tried = points(finished(trials=50, space="paper", narrowing=narrowing))
    assert sorted(tried) == [(k, "cosine", name) for k in (3, 4, 5) for name in ("half", "linear")]


def test_k_is_capped_by_the_smallest_fold():
    data = load_dataset(numeric_table(12), labels="tags", test=numeric_table(5, seed=1))
    tried = points(finished(data, trials=200, folds=3, space="paper"))
    assert {point[0] for point in tried} == set(range(1, 8))


@pytest.mark.parametrize("objective", METRICS)
def test_the_best_trial_is_best_in_the_objectives_direction(objective):
    search = finished(trials=4, objective=objective)
    values = [trial.scores.mean[objective] for trial in search.trials]
    is_loss = objective in ("hamming_loss", "one_error", "coverage", "ranking_loss")
    assert search.board.ranked()[0].scores.mean[objective] == (min if is_loss else max)(values)


def test_the_seed_decides_the_search_and_the_thread_count_does_not(monkeypatch):
    first = finished(trials=20)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    again = finished(trials=20)
    assert points(first) == points(again) != points(finished(trials=20, seed=1))
    assert first.board.ranked()[0].scores.mean == again.board.ranked()[0].scores.mean


def test_test_rows_steer_nothing():
    other = numeric_table(30, seed=2).assign(tags="sea|only in test")
    one, two = (
        finished(load_dataset(numeric_table(), "tags", test), trials=15)
        for test in (numeric_table(30, seed=1), other)
    )
    assert [trial.scores.mean for trial in one.trials] == [t.scores.mean for t in two.trials]
    assert "only in test" not in two.refit(two.board.winner())[0].schema_.label_names


def test_shuffled_labels_score_at_chance():
    """Many noise features would let any stage that peeks at validation labels look good."""
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(300, 400)), random.permutation(np.eye(4, dtype=int).repeat(75, 0))
    Y |= random.permutation(Y)
    search = finished(load_dataset(X, Y), trials=40, objective="macro_auc")
    assert {trial.params.get("feature_weights") for trial in search.trials} >= {"covariance"}
    aucs = [trial.scores.mean["macro_auc"] for trial in search.trials]
    assert abs(np.mean(aucs) - 0.5) < 0.04
    assert max(aucs) < 0.58


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objective": "f1"}, "micro_f1"),
        ({"trials": 0}, "at least 1"),
        ({"folds": 1}, "at least 2"),
        ({"space": "big"}, "wide, paper"),
        ({"narrowing": {"k": "0:5"}}, "at least 1"),
        ({"narrowing": {"k": "9:5"}}, "at least 1"),
        ({"narrowing": {"k": 500}}, "at most 128"),
        ({"narrowing": {"distance": "l2"}}, "euclidean"),
        ({"space": "paper", "narrowing": {"blend": 0}}, "no axis 'blend'"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Search(DATA, Settings(**settings))


def test_on_large_data_points_are_screened_and_only_a_full_trial_wins():
    data = load_dataset(numeric_table(26_000), labels="tags")
    search = finished(data, trials=8, space="paper", folds=2)
    assert [bool(trial.sample) for trial in search.trials] == [True] * 6 + [False] * 2
    screened = sorted(search.trials[:6], key=search.board.gain, reverse=True)
    assert [trial.params for trial in search.trials[6:]] == [trial.params for trial in screened[:2]]
    assert search.board.winner() in search.trials[6:]

    hurried = Search(data, Settings(space="paper", folds=2))
    assert len(list(hurried.run(deadline=0))) == 2
    assert hurried.board.winner().sample is None


@pytest.mark.parametrize(("n_rows", "n_folds"), [(11_000, 5), (36_000, 3), (120_000, 2)])
def test_finalists_are_validated_on_just_enough_folds(n_rows, n_folds):
    random = np.random.default_rng(0)
    X, Y = random.random((n_rows, 2)), random.integers(2, size=(n_rows, 2))
    data = load_dataset(X, Y, test_size=0)
    validation = Validation.of(data, 5, seed=0)
    expected = stratified_folds(data.labels, 5, 0)[-n_folds:]
    assert [held.tolist() for _, held in validation.folds] == [h.tolist() for _, h in expected]
    assert f"on {n_rows // 5 * n_folds:,} rows, in {n_folds} folds" in validation.screening_note
    assert len(Search(data, Settings(trials=1, point={"k": 5})).validation.folds) == 2


def test_a_search_too_large_for_memory_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(resources, "memory_bytes", lambda: 10_000)
    with pytest.raises(InputError, match="4 labels needs about"):
        Search(DATA, Settings())


@pytest.mark.parametrize("has_ids", [True, False])
def test_the_winner_names_its_neighbours_as_the_table_does(has_ids):
    table = mixed_table() if has_ids else mixed_table().drop(columns="id")
    search = finished(load_dataset(table, "tags"), trials=1)
    nearest = [rows[0] for rows in search.refit(search.board.winner())[0].explain(search.data.X)]
    assert {row["distance"] for row in nearest} == {0}
    positions = [int(row["id"].removeprefix("r")) for row in nearest]
    assert nearest[0]["id"].startswith("r") == has_ids
    assert table["day"][positions].tolist() == search.data.X["day"].tolist()
