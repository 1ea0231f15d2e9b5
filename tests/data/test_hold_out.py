"""A row's side of the hold-out follows from the row, and not from the table around it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlknn_mlflow import load_dataset
from tests.workflows.tables import measurements, stories, visits, with_ids, with_tags

TABLES = {
    "content": (measurements(700), {}),
    "text": (stories(700), {}),
    "id": (with_ids(measurements(700)), {}),
    "copies": (visits(350, spread=0, each=2).drop(columns="subject"), {}),
    "group": (visits(350, spread=1, each=2), {"group": "subject"}),
}


def held_out(table, **options):
    """The test rows, by the table's index."""
    data = load_dataset(table, "tags", **options)
    is_training = table["id"].isin(data.ids) if "id" in table else _among(len(table), data.ids)
    return set(table.index[~is_training])


def _among(n_rows, positions):
    return np.isin(np.arange(n_rows), positions)


@pytest.mark.parametrize("identity", TABLES)
@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1), st.integers(0, 150), st.integers(0, 150))
def test_rows_keep_their_side_as_the_table_changes(identity, seed, deleted, added):
    table, options = TABLES[identity]
    random = np.random.default_rng(seed)
    before = table[: len(table) - added]
    after = table.drop(random.choice(before.index, deleted, replace=False))
    after = after.loc[random.permutation(after.index), random.permutation(table.columns)]
    in_both = set(before.index) & set(after.index)
    assert held_out(before, **options) & in_both == held_out(after, **options) & in_both


def test_deleting_one_row_keeps_all_other_test_rows():
    table = measurements(2_500)
    test = held_out(table)
    assert len(test) == pytest.approx(500, abs=60)
    assert held_out(table[1:]) == test - {0}


def test_a_row_keeps_its_side_in_a_file(tmp_path):
    table = measurements(300)
    table.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    table.to_parquet(tmp_path / "t.parquet")
    expected = load_dataset(table, "tags").X_test
    for name in ("t.csv", "t.parquet"):
        np.testing.assert_allclose(load_dataset(tmp_path / name, "tags").X_test, expected)


def test_an_edited_row_keeps_its_side_by_its_id():
    table = with_ids(measurements(300))
    assert held_out(table.assign(a=table["a"] + 1, more=table["b"] ** 2)) == held_out(table)


def test_a_row_keeps_its_side_when_its_tags_are_corrected():
    table = measurements(300)
    assert held_out(table.assign(tags=table["tags"].str.replace("wind", "gale"))) == held_out(table)


def test_the_seed_and_the_size_decide():
    table = measurements(500)
    assert len(held_out(table, seed=1) & held_out(table)) < len(held_out(table)) / 2
    assert held_out(table, test_size=0.1) < held_out(table) < held_out(table, test_size=0.4)


@pytest.mark.parametrize(
    ("spread", "options", "note"),
    [(0, {}, "450 copies"), (0.05, {}, "near-copies"), (1, {"group": "subject"}, "'subject'")],
    ids=["copies", "near-copies", "groups"],
)
def test_rows_that_belong_together_stay_on_one_side(spread, options, note):
    table = visits(150, spread=spread)
    data = load_dataset(table if options else table.drop(columns="subject"), "tags", **options)
    is_training = _among(len(table), data.ids)
    assert not set(table["subject"][is_training]) & set(table["subject"][~is_training])
    subjects = table["subject"].to_numpy()[data.ids]
    np.testing.assert_array_equal(pd.factorize(data.groups)[0], pd.factorize(subjects)[0])
    assert note in " ".join(data.notes)


def answers_given_four_times():
    answers = np.random.default_rng(0).integers(2, size=(400, 12))
    table = with_tags(pd.DataFrame(answers).add_prefix("q"), answers[:, :4] == 1)
    return table.assign(subject=range(400)).loc[table.index.repeat(4)].reset_index(drop=True)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (visits(60, each=20), {}),
        (answers_given_four_times(), {}),
        (
            visits(300, spread=0, each=2)
            .sort_values("subject", ignore_index=True)
            .assign(site=np.arange(600) // 6 * 2 + np.arange(600) % 2),
            {"group": "site"},
        ),
    ],
    ids=["twenty near-copies each", "twelve yes-or-no columns", "copies in different groups"],
)
def test_few_test_rows_have_a_copy_in_training(table, options):
    test = list(held_out(table.drop(columns="subject"), **options))
    assert table["subject"][test].isin(table["subject"].drop(test)).mean() < 0.1


def test_unrelated_rows_form_no_groups():
    assert load_dataset(measurements(600), "tags").groups is None
    assert load_dataset(stories(600), "tags").groups is None


@pytest.mark.parametrize("seed", range(3))
def test_rare_labels_reach_training(seed):
    table = measurements(300)
    table.loc[:39, "tags"] = [f"sea|rare{row // 2 if row < 20 else row}" for row in range(40)]
    data = load_dataset(table, "tags", seed=seed)
    assert data.Y.shape[1] == 34
    assert data.Y.sum(axis=0).min() >= 1
    assert len(data.Y_test) > 30


@pytest.mark.parametrize("as_number", [False, True], ids=["date", "number"])
def test_time_holds_out_the_latest_rows(as_number):
    days = np.random.default_rng(0).permutation(300)
    when = days if as_number else pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    table = measurements(300).assign(when=when)
    assert held_out(table, time="when") == set(np.flatnonzero(days >= 240))


def test_time_keeps_a_group_with_its_first_row():
    table = visits(100, spread=1).assign(day=np.arange(400) // 2)
    test = held_out(table, time="day", group="subject")
    first_day = table.groupby("subject")["day"].transform("min")
    assert first_day[list(test)].min() > first_day.drop(test).max()


def test_near_duplicates_are_found_among_many_category_columns():
    random = np.random.default_rng(0)
    words = np.array(["red", "green", "blue", "amber"])
    cells = np.repeat(random.choice(words, (100, 600)), 2, axis=0)
    cells = np.where(random.random(cells.shape) < 0.01, "grey", cells)
    table = (
        pd.DataFrame(cells).add_prefix("site").assign(tags=random.choice(["a", "a|b", "c"], 200))
    )
    groups = load_dataset(table, "tags", test_size=0).groups
    assert np.array_equal(groups, np.arange(200) // 2)
