"""The champion is replaced only on evidence."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from mlknn_mlflow import InputError, compare, load_model, multilabel_metrics, promote, retrain
from tests.support import PROJECT, numeric_table
from tests.workflows.tables import (
    CHAMPION,
    NAME,
    STRONG,
    WEAK,
    aliases,
    indicators,
    measurements,
    micro_f1,
    quick_tune,
    stories,
    visits,
    with_ids,
)

TABLE = measurements(1_000)


def test_a_better_model_displaces_the_champion_and_can_be_rolled_back(store):
    first, second = quick_tune(TABLE, **WEAK), quick_tune(TABLE, **STRONG)
    assert (first.contest.outcome, second.contest.outcome) == ("none", "better")
    low, high = second.contest.interval
    gain = second.test["micro_f1"] - first.test["micro_f1"]
    assert 0 < low < second.contest.difference == pytest.approx(gain)
    assert gain < high
    assert aliases(store) == {"champion": 2, "previous": 1}

    fresh = measurements(500, seed=1)
    contest = compare(f"models:/{NAME}@previous", CHAMPION, pd.concat([TABLE, fresh]))
    assert (contest.outcome, contest.rows) == ("worse", second.contest.rows + 500)
    by_loss = compare(CHAMPION, f"models:/{NAME}/1", fresh, objective="hamming_loss")
    assert (by_loss.outcome, by_loss.difference < 0) == ("better", True)

    assert promote(f"models:/{NAME}@previous").version == "1"
    assert aliases(store) == {"champion": 1, "previous": 2}
    assert load_model(CHAMPION).k == 1
    promote(CHAMPION)
    assert aliases(store) == {"champion": 1, "previous": 2}


def test_an_experiment_with_recall_is_judged_by_the_champions_objective(store):
    champion = quick_tune(TABLE, **STRONG)
    result = quick_tune(TABLE, objective="micro_recall", **STRONG)
    assert result.test["micro_recall"] > champion.test["micro_recall"]
    assert (result.contest.metric, result.contest.outcome) == ("micro_f1", "worse")
    assert aliases(store) == {"champion": 1, "challenger": 2}


def test_a_file_of_50_rows_is_no_evidence(store):
    quick_tune(TABLE, **WEAK)
    result = quick_tune(measurements(50, seed=1, noise=0), 2)
    assert result.contest.outcome == "none"
    assert 0 < result.contest.rows < 20
    assert aliases(store) == {"champion": 1, "challenger": 2}


def test_other_seeds_leave_the_champion_in_place(store):
    table = measurements(1_500)
    results = [quick_tune(table, seed=seed, **STRONG) for seed in range(6)]
    assert max(result.test["micro_f1"] for result in results) > results[0].test["micro_f1"]
    assert all(30 < result.contest.rows < 100 for result in results[1:])  # a fifth of a fifth
    assert aliases(store) == {"champion": 1, "challenger": 6}


@pytest.mark.parametrize("options", [{}, {"ignore": "subject"}], ids=["feature", "ignored"])
def test_forgetting_the_group_wins_nothing(store, options):
    table = visits(200, spread=0.6, each=6)
    honest = quick_tune(table, group="subject", **STRONG)
    careless = quick_tune(table, **WEAK, **options)
    assert careless.test["micro_f1"] > honest.test["micro_f1"] + 0.05
    assert careless.contest.outcome != "better"
    assert aliases(store)["champion"] == 1


def test_a_champion_that_forgot_the_group_is_beaten_on_new_groups(store):
    table = visits(200, spread=0.6, each=6)
    quick_tune(table, ignore="subject", **WEAK)
    grown = pd.concat([table, visits(400, seed=1, spread=0.6, each=3)], ignore_index=True)
    result = quick_tune(grown, group="subject", **STRONG)
    assert result.contest.outcome == "better"
    assert result.contest.rows < 300


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "no ids"])
def test_a_prefix_does_not_make_the_champions_rows_new(store, has_ids):
    table = with_ids(stories(1_500)) if has_ids else stories(1_500)
    quick_tune(table[:1_000], **WEAK | {"distance": "cosine"})
    edited = table.assign(text="Breaking news: " + table["text"])
    result = quick_tune(edited, **STRONG | {"distance": "cosine"})
    assert result.contest.outcome == "better"


def test_texts_of_unknown_words_are_new(store):
    table = stories(300)
    table.loc[0, "text"] = "a lone remark"
    models = [quick_tune(table, test_size=0, **params).model_uri for params in (WEAK, STRONG)]
    foreign = stories(60, seed=1)
    foreign["text"] = foreign["text"].str.replace("o", "y")
    assert compare(*models, foreign).rows == 60


def test_a_merged_tag_does_not_block_the_comparison(store):
    table = TABLE.copy()
    table.loc[:7, "tags"] = "drizzle"
    quick_tune(table, **WEAK)
    result = quick_tune(table.replace("drizzle", "rain"), **STRONG)
    assert result.contest.outcome == "better"
    assert aliases(store) == {"champion": 2, "previous": 1}


def crown_a_regression(table):
    X = table.drop(columns="tags")
    model = OneVsRestClassifier(LogisticRegression()).fit(X, indicators(table))
    mlflow.sklearn.log_model(
        model,
        name="model",
        registered_model_name=NAME,
        pip_requirements=[],
        serialization_format="cloudpickle",
    )
    promote(f"models:/{NAME}/1")
    return model


def test_a_champion_of_another_flavor_is_compared(store):
    regression = crown_a_regression(measurements(500, seed=1))
    result = quick_tune(TABLE, **WEAK)
    assert result.contest.outcome == "worse"
    assert aliases(store) == {"champion": 1, "challenger": 2}

    fresh = measurements(500, seed=2)
    contest = compare(CHAMPION, result.model_uri, fresh)
    theirs = multilabel_metrics(indicators(fresh), regression.predict(fresh.drop(columns="tags")))
    assert contest.outcome == "better"
    assert contest.difference == pytest.approx(theirs["micro_f1"] - micro_f1(result.model, fresh))


def test_a_poor_champion_of_another_flavor_is_displaced_only_by_hand(store):
    crown_a_regression(measurements(12, seed=1))
    result = quick_tune(TABLE, **STRONG)
    assert result.contest.outcome == "better"
    assert result.problems == [
        "The table cannot be checked against the champion, which is of another flavor."
    ]
    assert aliases(store) == {"champion": 1, "challenger": 2}
    promote(result.model_uri)
    assert aliases(store) == {"champion": 2, "previous": 1}


def test_a_champion_of_another_flavor_that_lacks_a_column_fails_no_search(store):
    crown_a_regression(measurements(200, seed=1))
    result = quick_tune(TABLE.drop(columns="j"), **STRONG)
    assert result.contest.outcome == "none"
    assert aliases(store) == {"champion": 1, "challenger": 2}


def crown_stored(store, folder):
    store.create_registered_model(NAME)
    store.create_model_version(NAME, str(PROJECT / "tests/flavor" / folder))
    promote(f"models:/{NAME}/1")


def table_for(folder):
    """A table with the columns and the tags of a stored model."""
    table = numeric_table(800, seed=5)
    if folder.startswith("format_1"):
        return table
    tags = table["tags"].str.replace(r"\|?山", "", regex=True)
    return table[list("abcd")].assign(
        tags=tags.replace({r"C\+\+": "sun", "café": "sand"}, regex=True)
    )


@pytest.mark.parametrize("folder", ["format_1/classic", "format_2/exact"])
def test_a_champion_of_an_earlier_format_is_compared(store, folder):
    crown_stored(store, folder)
    result = quick_tune(table_for(folder), **STRONG)
    assert (result.contest.outcome, result.contest.metric) == ("better", "micro_f1")
    assert "columns cannot be checked" in result.problems[0]  # The table has none of its rows.
    assert aliases(store) == {"champion": 1, "challenger": 2}


@pytest.mark.parametrize(
    "folder", ["format_1/classic", "format_1/binary_relevance", "format_2/exact"]
)
def test_a_model_of_an_earlier_format_is_retrained(store, folder):
    crown_stored(store, folder)
    labels = None if folder.startswith("format_1") else "tags"  # that one was fitted on arrays
    result = retrain(CHAMPION, table_for(folder), labels=labels, promote="always")
    stored = json.loads((PROJECT / "tests/flavor" / folder / "data/model.json").read_text())
    params = result.model.get_params()
    assert all(stored["params"].get(name, value) == value for name, value in params.items())
    assert result.test["micro_f1"] > 0.7
    assert aliases(store) == {"champion": 2, "previous": 1}


STORED_TABLE = with_ids(measurements(450, seed=7))
"""The models in format_4/tuned and format_4/logistic were tuned on its first 300 rows."""


def test_an_older_champion_is_followed_by_a_retraining_on_a_sound_table(store):
    crown_stored(store, "format_4/tuned")
    assert retrain(CHAMPION, STORED_TABLE).problems == []
    assert aliases(store) == {"champion": 2, "previous": 1}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"tags": np.roll(STORED_TABLE["tags"], 1)}, "The labels have changed in"),
        ({"a": STORED_TABLE["a"] * 1_000}, "rows that the champion knew have other cells"),
        ({"a": STORED_TABLE["a"][:300]}, "Column 'a' looks broken"),
        ({"tags": STORED_TABLE["tags"][:300]}, "100% of the rows have no label"),
    ],
)
def test_an_older_champion_is_protected_from_a_damaged_table(store, changes, said):
    crown_stored(store, "format_4/tuned")
    assert said in retrain(CHAMPION, STORED_TABLE.assign(**changes)).registration.reason
    assert aliases(store) == {"champion": 1, "challenger": 2}


def test_an_older_champion_without_its_rows_says_what_cannot_be_checked(store):
    crown_stored(store, "format_4/logistic")
    (problem,) = retrain(CHAMPION, STORED_TABLE).problems
    assert "no record of its training labels" in problem
    assert aliases(store) == {"champion": 1, "challenger": 2}


def test_never_and_always_leave_the_decision_to_the_user(store):
    quick_tune(TABLE, promote="never", **WEAK)
    assert aliases(store) == {"challenger": 1}
    promote(f"models:/{NAME}@challenger")
    assert quick_tune(TABLE, promote="never", **STRONG).contest.outcome == "better"
    assert aliases(store) == {"champion": 1, "challenger": 2}
    promote(f"models:/{NAME}/2")
    assert quick_tune(TABLE, promote="always", **WEAK).contest.outcome == "worse"
    assert aliases(store) == {"champion": 3, "previous": 2}


def test_an_unregistered_winner_is_logged_and_compared(store):
    quick_tune(TABLE, **WEAK)
    result = quick_tune(TABLE, register=False, **STRONG)
    assert (result.registration.version, result.contest.outcome) == (None, "better")
    assert len(store.search_model_versions()) == 1
    assert aliases(store) == {"champion": 1}
    np.testing.assert_array_equal(
        load_model(result.model_uri).predict(TABLE), result.model.predict(TABLE)
    )


def test_mistakes_are_refused_before_any_run(store):
    with pytest.raises(InputError, match="never"):
        quick_tune(TABLE, promote="no")
    with pytest.raises(InputError, match="models:/NAME/3"):
        promote("some/folder")
    assert store.search_runs(["0"]) == []
