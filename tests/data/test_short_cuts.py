"""What makes wide tables quick to load must not change what is loaded."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlknn_mlflow import load_dataset
from mlknn_mlflow.data import training
from mlknn_mlflow.data.label_copies import LabelCopies
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.categories import as_categories
from mlknn_mlflow.schema.cells import as_text
from mlknn_mlflow.schema.numbers import truth_values


def labelled(n_rows, **columns):
    rng = np.random.default_rng(0)
    labels = pd.DataFrame(rng.binomial(1, 0.3, (n_rows, 3))).add_prefix("label")
    return labels.assign(x=rng.normal(size=n_rows), **columns)


@pytest.mark.parametrize("convert", [as_text, as_categories, truth_values])
def test_levels_are_converted_as_their_cells_are(convert):
    cells = [" a", "YES", None, "?", "NA", "3.0", "['b', 'c']", "no", " a"]
    words = pd.Series(cells, index=range(5, 14), dtype="str")
    for _ in range(2):
        converted = convert(words.astype("category"))
        pd.testing.assert_series_equal(converted, convert(words))
        converted.iloc[:] = np.nan  # must not reach what is remembered


@pytest.mark.parametrize("slips", [0, 0.003, 0.02, 0.04, 0.5])
@pytest.mark.parametrize("names", [["label0", "label1", "label2"], ["u", "v", "w"]])
def test_tags_are_passed_over_only_where_they_are_no_leak(slips, names, monkeypatch):
    table = labelled(300)
    marks = (table.filter(like="label") == 1) ^ (np.random.default_rng(1).random((300, 3)) < slips)
    table["listed"] = ["|".join(np.array(names)[row]) for row in marks.to_numpy()]
    notes = load_dataset(table, "label*").notes
    monkeypatch.setattr(LabelCopies, "_tells_labels", lambda *_: True)
    assert load_dataset(table, "label*").notes == notes


@pytest.mark.parametrize(
    ("cell", "kind"),
    [("07", "category"), (" 00 ", "category"), ("+7", "number"), ("100", "number")],
)
def test_one_leading_zero_makes_a_column_of_codes(cell, kind):
    table = labelled(40, zone=[*"123" * 13, cell])
    assert load_dataset(table, "label*").schema.features[-1].kind == kind


def test_infinity_among_plain_numbers_is_refused():
    with pytest.raises(InputError, match=r"'price', row 40: 'inf' is infinite"):
        load_dataset(labelled(40, price=["1.5"] * 39 + ["inf"]), "label*")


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


def outcome(table):
    try:
        data = load_dataset(table, "label*")
    except InputError as error:
        return str(error)
    return data.schema, data.notes, pd.DataFrame(data.X).to_csv(), data.identity.content.tolist()


@given(st.lists(st.sampled_from([*WORDS, None]), min_size=1, max_size=4), st.integers(0, 9))
def test_a_column_of_few_words_is_read_as_it_is_cell_by_cell(words, seed):
    cells = np.random.default_rng(seed).choice(np.array(words, dtype=object), 30)
    table = labelled(30, answer=pd.Series(cells, dtype="str"))
    quick = outcome(table)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "with_levels", lambda table, *_: table)
        assert outcome(table) == quick
