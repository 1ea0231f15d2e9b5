"""What researchers expect of a search, because scikit-learn has taught them to."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier

from mlknn_mlflow import (
    InputError,
    MLkNNClassifier,
    load_dataset,
    load_model,
    retrain,
    scorer,
    tune,
)
from mlknn_mlflow.model import LearnerClassifier
from mlknn_mlflow.tuning.dates import choose_dates
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from tests.scorers.test_learned import questions
from tests.support import mixed_table, numeric_table

TABLE = numeric_table()
DATA = load_dataset(TABLE, "tags")


def with_classes(names):
    return TABLE.assign(tags=np.array(names)[TABLE.iloc[:, : len(names)].to_numpy().argmax(axis=1)])


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        mixed_table(),
        questions(700),
        with_classes(["cat", "dog", "eel"]),
        with_classes([3, 10, 7]),
        with_classes([False, True]),
    ],
    ids=["numbers", "mixed", "text", "classes", "numbered classes", "booleans"],
)
def test_a_tuned_model_equals_a_plain_fit_with_its_parameters(store, table):
    result = tune(table, 4, labels="tags", folds=2, test_size=0)
    data = load_dataset(table, "tags", test_size=0)
    X, y = table[data.feature_names], table["tags"]
    plain = MLkNNClassifier(**result.best_params).fit(X, y, groups=data.groups)
    for tuned in (result.model, load_model(result.model_uri)):
        assert tuned.get_params() == plain.get_params()
        assert tuned.classes_.tolist() == plain.classes_.tolist()
        np.testing.assert_array_equal(tuned.predict(X), plain.predict(X))
        # A search holds BLAS to one thread, which may change the last digit.
        for method in ("predict_proba", "decision_function"):
            np.testing.assert_allclose(
                getattr(tuned, method)(X), getattr(plain, method)(X), atol=1e-9
            )
        assert tuned.score(X, y) == tuned.score(X, data.Y) == plain.score(X, y) > 0
        assert scorer("micro_f1")(tuned, X, y) == scorer("micro_f1")(tuned, X, data.Y) > 0.3


def test_a_search_calls_fit_once_for_each_fold_of_each_trial(store, monkeypatch):
    calls, fit = [], MLkNNClassifier.fit
    monkeypatch.setattr(MLkNNClassifier, "fit", lambda *a, **k: calls.append(1) or fit(*a, **k))
    tune(DATA, 4, folds=3)
    assert len(calls) == 4 * 3


def test_any_splitter_gives_the_scores_of_cross_val_score_and_resumes(store):
    folds = RepeatedKFold(n_splits=2, n_repeats=2)
    first = tune(DATA, 2, folds=folds, seed=3)
    with pytest.raises(InputError, match="Give the same folds again"):
        tune(DATA, 3, resume=first.run_id)
    with pytest.raises(InputError, match="folds was RepeatedKFold"):
        tune(DATA, 3, resume=first.run_id, folds=KFold())
    result = tune(DATA, 3, resume=first.run_id, folds=folds)
    seeded = RepeatedKFold(n_splits=2, n_repeats=2, random_state=3)
    for trial in result.ranked:
        model = MLkNNClassifier(**trial.params)
        expected = cross_val_score(model, DATA.X, DATA.Y, cv=seeded, scoring=scorer("micro_f1"))
        assert result.trials.filter(like="fold_").loc[trial.number].tolist() == expected.tolist()
    assert folds.random_state is None
    assert retrain(result.model_uri, TABLE).registration.alias == "champion"


def test_splitters_get_classes_and_may_be_lists(store):
    data = load_dataset(with_classes(["cat", "dog", "eel"]), "tags")
    splits = list(StratifiedKFold(3).split(data.X, data.Y.argmax(axis=1)))
    assert tune(data, 1, folds=StratifiedKFold(3)).cv == tune(data, 1, folds=splits).cv


def test_a_splitter_that_separates_duplicates_is_named():
    data = load_dataset(pd.concat([TABLE, TABLE]), "tags")
    assert "too high" in Search(data, Settings(folds=KFold(2))).data.notes[-1]


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (StratifiedKFold(), "StratifiedKFold cannot split"),
        (PredefinedSplit(np.arange(len(TABLE)) % 2), "test_size=0"),
        (2.5, "whole number or a scikit-learn splitter"),
        ("five", "whole number or a scikit-learn splitter"),
    ],
)
def test_unsuitable_folds_are_refused(folds, message):
    with pytest.raises(InputError, match=message):
        Search(DATA, Settings(folds=folds))


@pytest.mark.parametrize("smoothing", [0.1, 1, 5])
def test_smoothing_is_zhang_and_zhous_s(smoothing):
    k, model = 5, MLkNNClassifier(5, smoothing=smoothing).fit(DATA.X, DATA.Y)
    y = DATA.Y[:, 0] == 1
    votes, new_votes = (y[model.kneighbors(X).indices].sum(axis=1) for X in (None, DATA.X_test))
    joint = [
        (smoothing + side.sum())
        / (2 * smoothing + len(y))
        * (smoothing + np.bincount(votes[side], minlength=k + 1))
        / (smoothing * (k + 1) + side.sum())
        for side in (y, ~y)
    ]
    expected = (joint[0] / sum(joint))[new_votes]
    np.testing.assert_allclose(model.predict_proba(DATA.X_test)[:, 0], expected, atol=1e-9)


def test_smoothing_is_searched_where_it_is_named(store):
    result = tune(
        DATA, 9, space="paper", k=5, distance="cosine", postprocessor="bayes", smoothing=[0.5, 20]
    )
    assert sorted(result.trials["smoothing"]) == [0.5, 20]
    assert result.trials["macro_auc"].nunique() == 2


def test_a_class_that_cannot_be_stored_competes_without_registering(store):
    class Signs(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.column_ = np.argmax(np.asarray(y) @ X)
            return self

        def predict(self, X):
            return X[:, self.column_] > 0.3

    class Cautious(MLkNNClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X) ** 2

    for own in (Signs(), Cautious(k=20)):
        with pytest.raises(InputError, match="register=False"):
            tune(DATA, 2, learners=[own])
        result = tune(DATA, 4, learners=["mlknn", own], k=1, blend=0, register=False)
        assert type(result.model.learner) is type(own)
        assert result.model_uri is None
        assert "Not logged" in repr(result)
        predicted = result.model.predict(DATA.X_test)
        assert f1_score(DATA.Y_test, predicted, average="micro") == pytest.approx(
            result.test["micro_f1"]
        )
        assert "test/micro_f1" in store.get_run(result.run_id).data.metrics


def test_polars_frames_with_list_columns_load_and_fit():
    table = mixed_table().assign(tags=lambda own: own["tags"].str.findall("[^|]+"))
    table["words"] = table["note"].str.split()
    frame = pl.from_pandas(table).with_columns(pl.col("colour").cast(pl.Categorical))
    expected, data = load_dataset(table, "tags"), load_dataset(frame, "tags")
    assert data.schema == expected.schema
    np.testing.assert_array_equal(data.Y, expected.Y)
    X = table.drop(columns=["id", "tags"])
    probabilities = MLkNNClassifier().fit(X, table["tags"]).predict_proba(X)
    for y in (frame["tags"], frame.select("tags")):
        model = MLkNNClassifier().fit(frame.drop("id", "tags"), y)
        np.testing.assert_array_equal(model.predict_proba(frame), probabilities)
        assert model.score(frame, y) == model.score(X, table["tags"])
    indicators = pl.DataFrame(DATA.Y, schema=DATA.label_names)
    assert MLkNNClassifier().fit(DATA.X, indicators).schema_.label_names == DATA.schema.label_names


def test_class_weights_apply_to_each_label_by_itself():
    forest = RandomForestClassifier(10, min_samples_leaf=5, class_weight="balanced", random_state=0)
    by_label = MultiOutputClassifier(forest).fit(DATA.X, DATA.Y).predict_proba(DATA.X_test)
    found = LearnerClassifier(forest).fit(DATA.X, DATA.Y).predict_proba(DATA.X_test)
    np.testing.assert_allclose(found, np.array(by_label)[:, :, 1].T, atol=1e-8)


@pytest.mark.parametrize("learner", [LogisticRegression(), "binary_relevance"])
def test_a_grid_search_reaches_the_learners_parameters(learner):
    grid = {"learner__C": [1e-6, 10]}
    search = GridSearchCV(LearnerClassifier(learner), grid, scoring=scorer("micro_f1"), cv=2)
    low, high = search.fit(DATA.X, DATA.Y).cv_results_["mean_test_score"]
    assert low < 0.1 < 0.6 < high


def test_hard_voting_competes(store):
    voters = [
        ("a", LogisticRegression()),
        ("b", DecisionTreeClassifier()),
        ("c", MLkNNClassifier()),
    ]
    for learner in (VotingClassifier(voters), MultiOutputClassifier(VotingClassifier(voters))):
        assert tune(DATA, 1, folds=2, learners=learner, register=False).test["micro_f1"] > 0.6


def test_grid_values_that_python_takes_for_equal_are_both_tried(store):
    learner = DecisionTreeClassifier(max_depth=1), {"max_features": [1, 1.0]}
    result = tune(DATA, 9, space="paper", learners=learner)
    assert result.trials["micro_auc"].nunique() == 2
    assert repr(result.model.learner.max_features) == str(result.best_params["max_features"])


def test_dates_are_judged_beside_very_many_labels():
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, 1000), "D")
    table = pd.DataFrame({"day": days, "x": random.normal(size=1000)})
    tags = ["weekend" if day.weekday() > 4 else "weekday" for day in days]
    data = load_dataset(table, tags, test_size=0)
    names = (*data.label_names, *map(str, range(30_000)))
    labels = sparse.hstack(
        [data.labels, sparse.eye_array(1000, 30_000, dtype=np.int8)], format="csr"
    )
    data = replace(data, labels=labels, schema=replace(data.schema, label_names=names))
    assert "day:weekday" in choose_dates(data, None).used


def test_resume_reads_its_own_file_and_not_an_equal_one_of_another_run(store):
    for folder in ("first", "second"):
        Path(folder).mkdir()
        TABLE.to_csv(f"{folder}/table.csv", index=False)
        run_id = tune(f"{folder}/table.csv", 1, labels="tags").run_id
    shutil.rmtree("first")
    assert len(tune(trials=2, resume=run_id).trials) == 2
