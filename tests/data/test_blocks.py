"""Columns are inspected and converted in blocks. That must not change what is loaded."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlknn_mlflow import InputError, load_dataset
from mlknn_mlflow.data import load_labelled, load_whole
from mlknn_mlflow.inspection.leaks import LeakFinder
from mlknn_mlflow.schema import blocks

WORDS = ["a", "a ", "A", "yes", "No", "t", "NA", "?", "", "none", "7", "07", "1,5", "3.0", "x.jpg"]
WORDS += [
    "2024-01-31",
    "1/2/2024",
    "[1, 2]",
    "['b']",
    "two words",
    "four words are prose",
    "label0",
]


def labelled(n_rows, **columns):
    rng = np.random.default_rng(0)
    labels = pd.DataFrame(rng.binomial(1, 0.3, (n_rows, 3))).add_prefix("label")
    return labels.assign(x=rng.normal(size=n_rows), **columns)


def outcome(table):
    try:
        data = load_dataset(table, "label*")
    except InputError:
        return "refused"
    return data.schema, data.notes, pd.DataFrame(data.X).to_csv(), data.identity.content.tolist()


@given(
    st.lists(
        st.lists(st.sampled_from([*WORDS, None]), min_size=1, max_size=3), min_size=2, max_size=4
    ),
    st.sampled_from(["str", "category", object]),
)
def test_columns_are_read_in_a_block_as_each_is_by_itself(columns, dtype):
    random = np.random.default_rng(0)
    cells = (random.choice(np.array(words, dtype=object), 30) for words in columns)
    table = labelled(
        30, **{f"q{at}": pd.Series(each, dtype=dtype) for at, each in enumerate(cells)}
    )
    together = outcome(table)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_CELLS_PER_BLOCK", 1)
        assert outcome(table) == together


@pytest.mark.parametrize("mistakes", [0, 0.003, 0.02, 0.04, 0.5])
@pytest.mark.parametrize("names", [["label0", "label1", "label2"], ["u", "v", "w"]])
def test_screening_passes_over_no_leak(mistakes, names, monkeypatch):
    table = labelled(300)
    marks = (table.filter(like="label") == 1) ^ (
        np.random.default_rng(1).random((300, 3)) < mistakes
    )
    table["listed"] = ["|".join(np.array(names)[row]) for row in marks.to_numpy()]
    table["flag"] = np.where(marks["label1"], "no", "yes")
    notes = load_dataset(table, "label*").notes
    signs = LeakFinder.signs

    def suspect_all(finder, block):
        found = signs(finder, block)
        return [each._replace(may_list_labels=True, may_mark_a_label=True) for each in found]

    monkeypatch.setattr(LeakFinder, "signs", suspect_all)
    assert load_dataset(table, "label*").notes == notes


@pytest.mark.parametrize(
    ("cell", "kind"),
    [("07", "category"), (" 00 ", "category"), ("+7", "number"), ("100", "number")],
)
def test_one_leading_zero_makes_a_column_of_codes(cell, kind):
    table = labelled(40, other=[*"12" * 20], zone=[*"123" * 13, cell])
    assert [each.kind for each in load_dataset(table, "label*").schema.features[-2:]] == [
        "number",
        kind,
    ]


def test_a_bad_cell_of_a_block_is_named_by_its_own_column_and_row():
    with pytest.raises(InputError, match=r"'price', row 40: 'inf' is infinite"):
        load_dataset(labelled(40, size=["2.5"] * 40, price=["1.5"] * 39 + ["inf"]), "label*")


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("created_at createdAt ts event_time unixtime orderdate date_joined timestamp_ms", "date"),
        ("lifetime_revenue consolidated_assets uptime day_volume revenue_to_date format", "number"),
    ],
)
def test_only_a_whole_word_in_the_name_makes_large_numbers_timestamps(names, kind):
    random = np.random.default_rng(0)
    columns = {name: random.integers(9e8, 2e9, 40) for name in names.split()}
    features = load_whole(labelled(40, **columns), "label*").schema.features[1:]
    assert {each.name: each.kind for each in features} == dict.fromkeys(columns, kind)


@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        ("sea|sun", ["sea", "Food, hot"], [["sea"], ["Food, hot"]]),
        (
            "sea,sun",
            ["sea,sun", "sun,new", "this|that"],
            [["sea", "sun"], ["new", "sun"], ["this|that"]],
        ),
        ("sea|sun", ["sea, sun", "sun, sea, new"], [["sea", "sun"], ["new", "sea", "sun"]]),
        ("sun", ["sea", "Rome, Italy"], [["sea"], ["Rome, Italy"]]),
    ],
)
def test_a_later_file_keeps_the_separator_of_training(training, later, expected):
    schema = load_whole(
        pd.DataFrame({"x": np.arange(9) / 7, "tags": [training, "sea", "sun"] * 3}), "tags"
    ).schema
    rows = load_labelled(pd.DataFrame({"x": 0.5, "tags": later}), schema)
    names = np.array(rows.label_names)
    assert [sorted(names[row == 1]) for row in rows.labels.toarray()] == expected
