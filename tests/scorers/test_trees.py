"""Boosted trees as the votes' partner, and a search that spends its effort by cost."""

import numpy as np
import pandas as pd
import pytest

from mlknn_mlflow import MLkNNClassifier, load_dataset, load_model, save_model, tune
from mlknn_mlflow.threads import using_threads


def business(n_rows, seed=0):
    """Its tags follow a narrow band, a gap, and a set of categories; the rest is noise."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.lognormal(size=(n_rows, 8)), columns=list("abcdefgh"))
    X["shop"] = random.choice([f"shop{number}" for number in range(12)], n_rows)
    X.loc[random.random(n_rows) < 0.2, "b"] = np.nan
    Y = {"band": X["a"].between(1, 1.5), "gap": X["b"].isna(), "far": X["shop"].str.len() > 5}
    return X, pd.DataFrame(Y).assign(never=False)


def test_trees_take_categories_and_gaps_as_they_are(tmp_path):
    model, (X, Y) = (
        MLkNNClassifier(postprocessor="half", blend=0.9, partner="trees"),
        business(300, 1),
    )
    X.loc[0, "shop"], Y.loc[0, "far"] = "a new one", False
    save_model(model.fit(*business(800)), tmp_path)
    assert (model.predict(X) == Y).mean().min() > 0.98
    np.testing.assert_array_equal(load_model(tmp_path).predict_proba(X), model.predict_proba(X))
    assert "lightgbm==" in (tmp_path / "requirements.txt").read_text()
    with using_threads(64):  # more threads than there are fits to share out
        again = MLkNNClassifier(**model.get_params()).fit(*business(800))
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


def test_their_own_scores_are_out_of_sample():
    X, Y = business(600)
    model = MLkNNClassifier(postprocessor="half", blend=1, partner="trees").fit(
        X, Y.to_numpy()[::-1]
    )
    assert np.nanmax(model.leave_one_out().aucs) < 0.6


@pytest.mark.parametrize("n_rows", [700, 2_200])
def test_the_search_stays_with_the_better_partner(store, n_rows):
    result = tune(load_dataset(*business(n_rows)), 20, folds=2)
    trials = result.trials.sort_index()
    assert result.best_params["partner"] == "trees"
    assert result.test["micro_f1"] > 0.97
    assert set(trials["partner"][:14].dropna()) == {"ridge", "trees"}
    assert set(trials["partner"][15:].dropna()) == {"trees"}
    assert (trials["scaling"][15:].nunique() == 1) == (n_rows > 2_000)


def test_a_resumed_search_settles_as_an_unbroken_one(store):
    data = load_dataset(*business(2_200))
    resumed = tune(data, 14, resume=tune(data, 8, folds=2).run_id).trials.drop(columns="seconds")
    pd.testing.assert_frame_equal(resumed, tune(data, 14, folds=2).trials.drop(columns="seconds"))


def test_thyroid(store, data_dir):
    data = load_dataset(data_dir / "thyroid/train.csv", "tags")
    model = MLkNNClassifier(postprocessor="linear", blend=0.9, partner="trees", cut_for="micro_f1")
    own = model.fit(data.X, data.labels, data.schema).leave_one_out()
    assert own.by_label.pooled().f1() > 0.85
