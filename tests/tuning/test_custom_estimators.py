"""Users' scikit-learn classifiers in a search."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pytest
from lightgbm import LGBMClassifier
from mlflow.exceptions import MlflowException
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from mlknn_mlflow import InputError, audit, load_dataset, load_model, retrain, save_model, tune
from mlknn_mlflow.model import LearnerClassifier
from tests.support import children, mixed_table, mlknn, numeric_table

COLUMNS = make_column_transformer(
    (TfidfVectorizer(), "note"), (OneHotEncoder(handle_unknown="ignore"), ["colour"])
)


@pytest.mark.parametrize(
    ("estimator", "label"),
    [
        (LGBMClassifier(n_estimators=10, verbose=-1), "山"),
        (HistGradientBoostingClassifier(max_iter=10), "山"),
        (RandomForestClassifier(10), "山"),
        (RidgeClassifier(), "山"),
        (GaussianNB(), "山"),
        (ClassifierChain(LogisticRegression()), "山"),
        (make_pipeline(StandardScaler(), SelectKBest(k=2), LinearSVC()), "山"),
        (make_pipeline(SelectKBest(k=9), RandomForestClassifier(10)), "山"),
        (MultiOutputClassifier(LinearSVC()), "山"),
        (
            VotingClassifier([("a", KNeighborsClassifier()), ("b", GaussianNB())], voting="soft"),
            "山",
        ),
        (OneVsRestClassifier(make_pipeline(TfidfVectorizer(), LinearSVC())), "sea"),
        (make_pipeline(COLUMNS, LogisticRegression()), "C++"),
        (make_pipeline(TfidfVectorizer(), LinearSVC()), "sea"),
        (make_pipeline("passthrough", TfidfVectorizer(), LinearSVC()), "sea"),
        (make_pipeline("passthrough", RidgeClassifier()), "山"),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_any_classifier_learns_and_is_stored_without_pickle(estimator, label, tmp_path):
    data = load_dataset(mixed_table(300), "tags")
    model = LearnerClassifier(estimator, scaling="standard", cut_for="micro_f1")
    save_model(model.fit(data.X, data.labels, data.schema), tmp_path)
    at = data.label_names.index(label)
    assert (model.predict(data.X_test) == data.Y_test)[:, at].mean() > 0.85
    np.testing.assert_array_equal(
        load_model(tmp_path).predict_proba(data.X_test), model.predict_proba(data.X_test)
    )


def test_it_competes_is_served_resumed_and_retrained(store):
    table = numeric_table()
    table.to_csv("t.csv", index=False)
    learners = [
        "mlknn",
        (LogisticRegression(), {"C": [1e-9, 10], "class_weight": [None, {0: 1, 1: 1}]}),
    ]
    first = tune("t.csv", 4, labels="tags", folds=2, learners=learners, k=1, blend=0)
    with pytest.raises(InputError, match="same learners again"):
        tune(resume=first.run_id)
    with pytest.raises(InputError, match="learners was"):
        tune(resume=first.run_id, learners=["mlknn", LogisticRegression()])
    result = tune(None, 10, resume=first.run_id, learners=learners, promote="always")
    assert (result.best_params["learner"], result.best_params["C"]) == ("LogisticRegression", 10)
    served = mlflow.pyfunc.load_model(result.model_uri).predict(table[:9])
    names = np.array(result.model.schema_.label_names)
    assert [sorted(row) for row in served["labels"]] == [
        sorted(names[row == 1]) for row in result.model.predict(table[:9])
    ]
    again = retrain(result.model_uri, "t.csv")
    assert (again.model.learner.C, again.test) == (10, result.test)


def test_the_command_imports_it_and_narrows_ours(store):
    numeric_table().to_csv("t.csv", index=False)
    Path("mine.py").write_text("import lightgbm\nboost = lightgbm.LGBMClassifier(n_estimators=5)")
    options = "--labels=tags", "--trials=4", "--folds=2", "--json", "--C=1,2", "--base=logistic"
    done = mlknn("tune", "t.csv", "--learners", "mine:boost,binary_relevance", *options)
    trials = [run.data.params for run in children(store, json.loads(done.stdout)["run_id"])]
    assert {each["learner"] for each in trials} == {"LGBMClassifier", "binary_relevance"}
    assert {each["C"] for each in trials if "C" in each} <= {"1.0", "2.0"}


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (make_pipeline(FunctionTransformer(lambda X: X), LinearSVC()), "could not be registered"),
        (make_pipeline(FunctionTransformer(abs), LinearSVC()), "could not be registered"),
        (GridSearchCV(LinearSVC(), {"C": [1]}), "give a pair"),
        (LinearRegression(), "not a scikit-learn classifier"),
        ((LinearSVC(), {"depth": [1]}), "no parameter 'depth'"),
        ((LinearSVC(), {"C": 1}), "as a list"),
        ("nowhere:thing", "cannot be imported"),
    ],
)
def test_a_wrong_learner_is_refused_before_any_run(store, learner, message):
    with pytest.raises(InputError, match=message):
        tune(numeric_table(), 2, labels="tags", learners=learner)
    assert not store.search_runs(["0"])


def test_sklearns_autolog_adds_no_runs(store):
    mlflow.sklearn.autolog()
    try:
        result = tune(numeric_table(), 3, labels="tags", learners=["binary_relevance", LinearSVC()])
        audit(numeric_table(), model=result.model_uri)
    finally:
        mlflow.sklearn.autolog(disable=True)
    assert len(store.search_runs(["0"])) == 4


def test_a_pipeline_that_takes_no_gaps_is_served_and_says_so(store):
    table = numeric_table()
    strict = make_pipeline(make_column_transformer((StandardScaler(), ["a"])), LogisticRegression())
    served = mlflow.pyfunc.load_model(tune(table, 1, labels="tags", learners=strict).model_uri)
    assert "sea" in served.predict(table[:1].assign(a=3))["labels"][0]
    with pytest.raises(MlflowException, match="refuses these rows"):
        served.predict(table[:1].assign(a=np.nan))


@pytest.mark.parametrize("library", ["catboost", "xgboost"])
def test_other_boosters_compete_and_are_served(store, library):
    module, table = pytest.importorskip(library, reason=f"needs {library}"), numeric_table()
    booster = (
        module.XGBClassifier() if library == "xgboost" else module.CatBoostClassifier(silent=True)
    )
    learner = booster.set_params(n_estimators=10), {"max_depth": [2, 3]}
    result = tune(table, 2, labels="tags", folds=2, learners=learner)
    assert result.test["micro_f1"] > 0.6
    np.testing.assert_array_equal(
        load_model(result.model_uri).predict_proba(table), result.model.predict_proba(table)
    )
