"""Retraining on today's table, and repeating a search."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from mlknn_mlflow import InputError, audit, load_dataset, load_model, retrain, tune
from tests.support import children
from tests.workflows.tables import (
    CHAMPION,
    NAME,
    STRONG,
    aliases,
    indicators,
    measurements,
    quick_tune,
    visits,
    with_ids,
)

TABLE = measurements(600)


def test_retraining_takes_the_name_the_reading_options_and_the_parameters(store):
    table = visits(200, spread=1, each=3)
    reading = {"ignore": "j", "group": "subject", "test_size": 0.3, "seed": 4}
    first = quick_tune(table, 2, objective="macro_f1", **reading)
    second = retrain(CHAMPION, table.sample(frac=1, random_state=0))
    assert second.best_params == first.best_params
    assert second.test["macro_f1"] == pytest.approx(first.test["macro_f1"], abs=0.02)
    assert (second.contest.outcome, second.contest.metric) == ("tie", "macro_f1")
    assert second.contest.rows == len(load_dataset(table, "tags", **reading).Y_test)
    assert second.deleted_rows == {}
    assert len(children(store, second.run_id)) == 1
    assert aliases(store) == {"champion": 2, "previous": 1}


def test_retraining_learns_new_tags_and_passes_over_new_columns(store):
    quick_tune(TABLE[:400], **STRONG)
    today = TABLE.assign(humidity=np.random.default_rng(0).normal(size=600))
    is_foggy = today["e"] > 0.5
    today.loc[is_foggy, "tags"] = (today["tags"] + "|fog").str.lstrip("|")
    result = retrain(CHAMPION, today[today.columns[::-1]])
    assert "leaves out 1 label that one of the two lacks" in result.registration.reason
    given = load_model(CHAMPION).predict(TABLE.drop(columns="tags"))
    assert given.shape == (600, 5)
    assert (given[:, 0] == is_foggy).mean() > 0.85


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (measurements(50, seed=1), "has 50 rows, and the champion's table had 600"),
        (
            TABLE.assign(tags=TABLE["tags"].str.replace("rain|sun|wind", "fog", regex=True)),
            "The labels have changed",
        ),
    ],
    ids=["another table", "other labels"],
)
def test_a_wrong_file_does_not_displace_the_champion(store, table, reason):
    quick_tune(TABLE, **STRONG)
    assert reason in retrain(CHAMPION, table).registration.reason
    assert aliases(store) == {"champion": 1, "challenger": 2}


@pytest.mark.parametrize("dates", ["all", "none", "day:weekday"])
def test_retraining_keeps_the_parts_of_the_dates(store, dates):
    table = TABLE.assign(day=pd.date_range("2024-01-01", periods=600))
    quick_tune(table[:400], dates=dates)
    assert retrain(CHAMPION, table).model.dates == dates


def test_reading_options_beside_a_dataset_are_refused(store):
    quick_tune(TABLE)
    data = load_dataset(TABLE, "tags")
    for workflow in (tune, audit, partial(retrain, CHAMPION)):
        with pytest.raises(InputError, match="Give group to load_dataset"):
            workflow(data, group="a")


def test_retraining_keeps_the_spelling_of_the_labels(store):
    quick_tune(TABLE[:400])
    model = retrain(CHAMPION, TABLE.assign(tags=TABLE["tags"].str.title())).model
    assert model.schema_.label_names == ("rain", "sea", "sun", "wind")


def test_retraining_takes_arrays(store):
    X, Y = TABLE.drop(columns="tags").to_numpy(), indicators(TABLE).to_numpy()
    quick_tune(X[:400], labels=Y[:400])
    assert retrain(CHAMPION, X, labels=Y).registration.alias == "champion"


def test_retraining_names_a_missing_column(store):
    quick_tune(TABLE.rename(columns={"a": "pressure"}), **STRONG)
    with pytest.raises(InputError, match="pressure"):
        retrain(CHAMPION, TABLE.drop(columns="a"))
    assert len(store.search_model_versions()) == 1


def test_a_retrained_model_that_is_worse_stays_out(store):
    quick_tune(TABLE, **STRONG)
    is_training = TABLE.index.isin(load_dataset(TABLE, "tags").ids)
    spoiled = TABLE.copy()
    spoiled.loc[is_training, "tags"] = TABLE["tags"][is_training].to_numpy()[::-1]
    assert retrain(CHAMPION, spoiled).contest.outcome == "worse"
    assert aliases(store) == {"champion": 1, "challenger": 2}


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no ids"])
def test_deleted_rows_leave_production_and_their_versions_are_named(store, has_ids):
    table = with_ids(TABLE) if has_ids else TABLE
    ids = load_dataset(table, "tags").ids
    training = table.index[table["id"].isin(ids)] if has_ids else pd.Index(ids)
    quick_tune(table, **STRONG)
    assert retrain(CHAMPION, table.drop(training[:3])).deleted_rows == {"1": 3}
    assert retrain(CHAMPION, table.drop(training[:5])).deleted_rows == {"1": 5, "2": 2}

    def nearest(uri):
        return load_model(uri).kneighbors(table.loc[training[:5]])[0][:, 0]

    assert nearest(f"models:/{NAME}/1").max() < 1e-3 < nearest(CHAMPION).min()


def test_a_test_size_of_0_trains_on_everything(store):
    quick_tune(TABLE, **STRONG)
    searched = quick_tune(TABLE, test_size=0, **STRONG)
    assert (searched.test, searched.contest.outcome) == ({}, "none")
    assert aliases(store) == {"champion": 1, "challenger": 2}
    retrained = retrain(CHAMPION, TABLE, test_size=0)
    assert retrained.model.kneighbors(TABLE)[0][:, 0].max() < 1e-3
    assert aliases(store)["champion"] == 3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"objective": "macro_f1"},
        {"space": "paper", "k": "20:30", "postprocessor": "half"},
        {"learners": "binary_relevance"},
    ],
    ids=["mlknn", "objective", "paper", "another learner"],
)
def test_the_best_parameters_repeat_the_winner(store, options):
    data = load_dataset(TABLE[:300], "tags")
    first = tune(data, 2, folds=2, **options)
    again = tune(data, trials=1, folds=2, space=options.get("space"), **first.best_params)
    assert again.best_params == first.best_params
    assert again.cv == pytest.approx(first.cv)
    assert again.test == pytest.approx(first.test)


@pytest.mark.parametrize(
    "options",
    [{"trials": 2}, {"trials": 1}, {"trials": 2, "learners": "binary_relevance"}],
    ids=["mlknn", "classic", "another learner"],
)
def test_the_best_parameters_leave_nothing_to_search(store, options):
    data = load_dataset(TABLE[:300], "tags")
    first = tune(data, folds=2, **options)
    space = "paper" if first.ranked[0].is_classic else None
    again = tune(data, trials=3, folds=2, space=space, **first.best_params)
    assert len(children(store, again.run_id)) == 1
    assert again.test == pytest.approx(first.test)


def test_a_run_logs_what_is_needed_to_repeat_it(store):
    data = load_dataset(TABLE, "tags", ignore="j", test_size=0.3, seed=7)
    first = tune(data, 1, folds=2, seed=3)
    logged = store.get_run(first.run_id).data.params
    assert (logged["split_seed"], logged["seed"]) == ("7", "3")
    repeated = load_dataset(
        TABLE,
        logged["labels"],
        ignore=logged["ignore"],
        test_size=float(logged["test_size"]),
        seed=int(logged["split_seed"]),
    )
    np.testing.assert_array_equal(repeated.X_test, data.X_test)
    assert retrain(first.model_uri, TABLE).test == pytest.approx(first.test)
