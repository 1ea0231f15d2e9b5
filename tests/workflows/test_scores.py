"""The score that a search reports is the one that its model gets on other rows."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from mlknn_mlflow import InputError, MLkNNClassifier, load_dataset
from mlknn_mlflow.tuning.dates import choose_dates
from tests.workflows.tables import (
    STRONG,
    indicators,
    measurements,
    micro_f1,
    quick_tune,
    visits,
    with_tags,
)

START = pd.Timestamp("2023-01-02")


def notes_of(result):
    return mlflow.artifacts.load_text(f"runs:/{result.run_id}/data_notes.txt")


@pytest.mark.parametrize("spread", [0, 0.05], ids=["copies", "near-copies"])
def test_repeated_rows_do_not_flatter(store, spread):
    table = visits(400, spread=spread).drop(columns="subject")
    result = quick_tune(table, 4, k=[1, 25], postprocessor="half", distance="euclidean", blend=0)
    fresh = micro_f1(result.model, measurements(3_000, seed=1))
    assert result.best_params["k"] == 25
    assert result.cv["micro_f1"] == pytest.approx(fresh, abs=0.05)
    assert result.test["micro_f1"] == pytest.approx(fresh, abs=0.08)
    assert "copies" in notes_of(result)


def test_a_table_of_a_few_categories_tunes_well(store):
    """Each combination has tags of its own, which only its other rows can tell."""
    random = np.random.default_rng(0)
    cells = random.integers(3, size=(3, 2_000))
    Y = (random.random((3, 3, 3, 4)) < 0.4)[tuple(cells)] ^ (random.random((2_000, 4)) < 0.02)
    values = np.array(["low", "middle", "high"])[cells.T]
    table = with_tags(pd.DataFrame(values, columns=["cloud", "tide", "pressure"]), Y)
    result = quick_tune(table[:800], 2)
    assert min(result.cv["micro_f1"], result.test["micro_f1"]) > 0.93
    assert micro_f1(result.model, table[800:]) > 0.93


def assert_calibrated(model):
    fresh = visits(3_000, seed=1, spread=0.3, each=1)
    scores, truth = model.predict_proba(fresh[list("abcdefghij")]), indicators(fresh).to_numpy()
    is_high = scores > 0.6
    assert is_high.sum() > 200
    assert truth[is_high].mean() == pytest.approx(scores[is_high].mean(), abs=0.08)


@pytest.mark.parametrize(
    "params",
    [
        {"postprocessor": "bayes"},
        {"postprocessor": "logistic"},
        {"postprocessor": "half", "cut_for": "micro_f1", "blend": 0.8},
    ],
    ids=["bayes", "logistic", "ridge"],
)
def test_a_fit_with_groups_is_calibrated(params):
    table = visits(400, spread=0.3, each=5)
    X, Y = table.drop(columns=["subject", "tags"]), indicators(table)
    assert_calibrated(MLkNNClassifier(**params).fit(X, Y, groups=table["subject"]))


def test_a_search_gives_its_groups_to_the_fit(store):
    table = visits(500, spread=0.3, each=5)
    assert_calibrated(quick_tune(table, group="subject", **STRONG).model)


def news(rows=1_500, seed=0):
    """Tags come in waves of a month, so a date tells of its own month and of no later one."""
    random = np.random.default_rng(seed)
    days = np.sort(random.uniform(0, 720, rows))
    X = random.normal(size=(rows, 4))
    waves = random.normal(size=(24, 4))[(days // 30).astype(int)]
    table = pd.DataFrame(X.round(4), columns=list("abcd"))
    table["created_at"] = (START + pd.to_timedelta(days, "D")).round("s")
    return with_tags(table, X + waves > 0.5)


@pytest.mark.parametrize(
    ("form", "name"),
    [("date", "created_at"), ("milliseconds", "created_at"), ("seconds", "posted")],
)
def test_a_date_costs_nothing_on_later_rows(store, form, name):
    table = news()
    if form != "date":
        unit = pd.Timedelta(**{form: 1})
        table["created_at"] = (table["created_at"] - pd.Timestamp(0)) // unit
    table = table.rename(columns={"created_at": name})
    past, future = table[:900].sample(frac=1, random_state=0), table[900:]
    result = quick_tune(past, 2)
    without = quick_tune(past, 2, ignore=name)
    assert micro_f1(result.model, future) >= micro_f1(without.model, future) - 0.01
    assert result.cv["micro_f1"] <= without.cv["micro_f1"] + 0.02


def test_a_weekday_that_helps_is_used(store):
    table = measurements(1_000)
    table["day"] = START + pd.to_timedelta(np.arange(1_000) // 3, "D")
    Y = indicators(table).assign(sea=table["day"].dt.day_of_week >= 5).to_numpy(bool)
    table = with_tags(table, Y)
    result = quick_tune(table[:700], 2)
    assert (result.model.predict(table[700:])[:, 1] == Y[700:, 1]).mean() > 0.95
    assert "day:weekday" in notes_of(result)


def test_blank_dates_do_not_pass_a_trend_off_as_a_season():
    table = measurements(1_000)
    day = pd.Series(START + pd.to_timedelta(np.arange(1_000) // 10, "D"))
    Y = indicators(table).assign(sea=np.arange(1_000) > 450).to_numpy(bool)
    table = with_tags(table, Y).assign(day=day.mask(day.index % 50 == 0))
    assert choose_dates(load_dataset(table, "tags"), None).used == "day:trend"


@pytest.mark.parametrize("dates", ["weekday", "day:week", "a:trend", "day:trend,", "All"])
def test_dates_must_name_parts_of_date_columns(store, dates):
    table = measurements(100).assign(day=START + pd.to_timedelta(np.arange(100), "D"))
    with pytest.raises(InputError, match="date columns are: day"):
        MLkNNClassifier(dates=dates).fit(table.drop(columns="tags"), table["tags"])
    with pytest.raises(InputError, match="date columns are: day"):
        quick_tune(table, dates=dates)
    assert not store.search_runs(["0"])


def test_time_validates_forward(store):
    """The tags turn into their opposites at row 400; random folds learn that from the level."""
    table = measurements(1_000, noise=0.2)[["a", "b", "c", "d", "tags"]]
    is_late = np.arange(1_000) >= 400
    table = with_tags(table, indicators(table).to_numpy(bool) ^ is_late[:, None])
    table = table.assign(level=table["a"] / 100 + 5 * is_late, week=np.arange(1_000) // 10)
    params = STRONG | {"k": 5, "blend": 0}
    shuffled = quick_tune(table, ignore="week", **params)
    forward = quick_tune(table, time="week", **params)
    assert forward.cv["micro_f1"] < 0.65 < 0.8 < shuffled.cv["micro_f1"]
    assert "200 of 1,000 rows held out, the latest" in notes_of(forward)
    assert store.get_run(forward.run_id).data.params["time"] == "week"
