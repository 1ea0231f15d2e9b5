import mlflow
import numpy as np
import pytest
from sklearn.model_selection import cross_validate

from mlknn_mlflow import InputError, MLkNNClassifier, load_dataset, load_model, tune
from mlknn_mlflow.data import stratified_folds
from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.metrics.table import evaluation_of, metrics_of
from tests.support import children, mixed_table, numeric_table

TRAIN, TEST = numeric_table(), numeric_table(80, seed=1)
DATA = load_dataset(TRAIN, "tags", TEST)


def all_metrics(model, X, Y):
    return metrics_of(evaluation_of(Y, model.predict(X), model.decision_function(X)))


def logged_params(run):
    types = {"k": int, "blend": float, "smoothing": float}
    params = {name: types.get(name, str)(value) for name, value in run.data.params.items()}
    assert params.pop("learner") == "mlknn"
    return params


@pytest.mark.parametrize(("table", "space"), [(TRAIN, "paper"), (mixed_table(), "wide")])
def test_logged_scores_equal_scikit_learns_cross_validation(store, table, space):
    data = load_dataset(table, "tags")
    result = tune(data, trials=22, space=space, seed=3, folds=3)
    folds = stratified_folds(data.Y, 3, seed=3)
    for run in children(store, result.run_id)[::3]:
        model = MLkNNClassifier(**logged_params(run))
        scores = cross_validate(model, data.X, data.Y, cv=folds, scoring=all_metrics)
        expected = {f"cv/{name}": scores[f"test_{name}"].mean() for name in METRICS}
        expected["cv_std/micro_f1"] = scores["test_micro_f1"].std(ddof=1)
        assert run.data.metrics == pytest.approx(expected, abs=1e-12)


def test_the_parent_run_holds_data_settings_winner_and_model(store):
    result = tune(DATA, trials=6, model_name="tags", experiment="mine")
    parent = store.get_run(result.run_id)
    assert parent.info.status == "FINISHED"
    assert store.get_experiment(parent.info.experiment_id).name == "mine"
    assert [run.info.status for run in children(store, result.run_id)] == ["FINISHED"] * 6
    assert len({given.dataset.digest for given in parent.inputs.dataset_inputs}) == 2
    assert parent.data.params["objective"] == "micro_f1"
    assert parent.data.params["k"] == str(result.best_params["k"])
    served = load_model("models:/tags@champion")
    for name, value in all_metrics(served, DATA.X_test, DATA.Y_test).items():
        assert parent.data.metrics[f"test/{name}"] == result.test[name] == value
        assert parent.data.metrics[f"cv/{name}"] == result.cv[name]


def test_a_search_nests_under_the_active_run(store):
    with mlflow.start_run() as outer:
        result = tune(DATA, trials=1)
        assert mlflow.active_run().info.run_id == outer.info.run_id
    assert store.get_run(result.run_id).data.tags["mlflow.parentRunId"] == outer.info.run_id


def test_an_undefined_metric_is_not_logged_and_cannot_be_the_objective(store):
    data = load_dataset(DATA.X, np.ones_like(DATA.Y), (DATA.X_test, DATA.Y_test))
    assert "cv/coverage" not in store.get_run(tune(data, trials=1).run_id).data.metrics
    with pytest.raises(InputError, match="coverage is undefined"):
        tune(data, trials=2, objective="coverage")


def contest(data, **settings):
    settings = {"trials": 1, "space": "paper", "postprocessor": "half", "k": 9} | settings
    return tune(data, model_name="m", **settings).registration


@pytest.mark.parametrize("objective", ["micro_f1", "hamming_loss"])
def test_only_a_better_model_becomes_champion(store, objective):
    aliases = [contest(DATA, k=k, objective=objective).alias for k in (100, 9, 9, 100)]
    assert aliases == ["champion", "champion", "challenger", "challenger"]
    versions = store.get_registered_model("m").aliases
    assert {alias: int(version) for alias, version in versions.items()} == {
        "champion": 2,
        "challenger": 4,
        "previous": 1,
    }


def test_rows_that_the_champion_was_trained_on_are_left_out(store):
    contest(DATA, k=1)
    test = numeric_table(40, seed=5)
    test = test.reindex(range(240)).fillna(TRAIN.set_axis(range(40, 240)))
    reordered = numeric_table(seed=4)[["tags", *"fedcba"]]
    assert "on 40 rows new to both" in contest(load_dataset(reordered, "tags", test)).reason


@pytest.mark.parametrize(
    ("train", "test", "reason"),
    [
        (numeric_table(seed=4), TRAIN, "trained on every test row"),
        (TRAIN.drop(columns="f"), TEST.drop(columns="f"), "Missing columns: 'f'"),
        (TRAIN.assign(tags=["u", "v"] * 100), TEST.assign(tags="u"), "no label in common"),
    ],
)
def test_without_a_fair_comparison_the_champion_stays(store, train, test, reason):
    contest(DATA, k=100)
    registration = contest(load_dataset(train, "tags", test))
    assert registration.alias == "challenger"
    assert reason in registration.reason


def test_a_bad_model_name_fails_before_any_run(store):
    with pytest.raises(InputError, match="model name"):
        tune(DATA, model_name="a/b")
    assert store.search_runs(["0"]) == []


def test_a_narrowed_search_works_on_the_file_store(store, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "files").as_uri())
    assert mlflow.get_run(tune(DATA, 2, k="5:9").run_id).data.params["search/k"] == "5:9"
