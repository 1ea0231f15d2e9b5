import mlflow
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlknn_mlflow import MLkNNClassifier, autolog, load_dataset, load_model, scorer, tune
from mlknn_mlflow.metrics.table import evaluation_of, metrics_of
from tests.support import numeric_table

DATA = load_dataset(numeric_table(), "tags")
X, Y = DATA.X, DATA.Y


@pytest.fixture
def runs(store):
    autolog()
    yield lambda: store.search_runs(["0"], order_by=["start_time"])
    autolog(disable=True)


def model_of(run):
    (output,) = mlflow.get_run(run.info.run_id).outputs.model_outputs
    return load_model(f"models:/{output.model_id}")


def test_a_fit_logs_parameters_left_out_metrics_and_the_model(runs):
    model = MLkNNClassifier(k=5, postprocessor="half").fit(X, Y)
    (run,) = runs()
    assert (run.info.status, run.data.params["k"]) == ("FINISHED", "5")
    shares = Y[model.kneighbors()[1]].mean(axis=1)
    values = metrics_of(evaluation_of(Y, shares > 0.5, shares))
    assert run.data.metrics == pytest.approx({f"loo/{name}": values[name] for name in values})
    np.testing.assert_array_equal(model_of(run).predict(X), model.predict(X))
    autolog(disable=True)
    model.fit(X, Y)
    assert len(runs()) == 1


def test_a_second_fit_in_a_run_gets_a_nested_one(runs):
    autolog(log_models=False)
    with mlflow.start_run():
        for k in (3, 4):
            MLkNNClassifier(k=k).fit(X, Y)
    outer, inner = runs()
    assert [run.data.params["k"] for run in (outer, inner)] == ["3", "4"]
    assert inner.data.tags["mlflow.parentRunId"] == outer.info.run_id
    assert mlflow.search_logged_models(["0"]).empty


def test_a_grid_search_logs_only_its_refit_and_that_as_the_whole_pipeline(runs):
    pipeline = make_pipeline(StandardScaler(), MLkNNClassifier())
    cross_val_score(pipeline, X, Y, cv=2)
    grid = {"mlknnclassifier__k": [3, 9]}
    search = GridSearchCV(pipeline, grid, scoring=scorer("micro_f1"), cv=2).fit(X + 50, Y)
    (run,) = runs()
    assert run.data.params["k"] == str(search.best_params_["mlknnclassifier__k"])
    np.testing.assert_array_equal(model_of(run).predict(X + 50), search.predict(X + 50))


def test_tune_logs_no_more_than_without_it(runs):
    tune(DATA, trials=2)
    assert len(runs()) == 3
