import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mlknn_mlflow.data import load_dataset, load_whole
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.tags import read_tags

Y = [[1, 1], [0, 1], [0, 0]]


def table(**columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"x": np.arange(rows) + 0.5, **columns})


@pytest.mark.parametrize(
    "cells",
    [
        ["a|b", "b", ""],
        ["a;b;", "b", None],
        ["a, b", " B ", np.nan],
        [["a", "b"], ("b",), []],
        [np.array(["b", "a"]), {"b"}, None],
        ["['a', 'b']", "['b']", "[]"],
        ["['a' 'b']", "[np.str_('b')]", "[]"],
        ['["a", "b"]', "[b]", "{}"],
    ],
)
def test_forms_of_a_tags_column(cells):
    data = load_whole(table(tags=cells), "tags")
    assert (data.label_names, data.Y.tolist(), data.schema.multiclass) == (["a", "b"], Y, False)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["Food, Drink|News", "News"], ["Food, Drink", "News"]),
        (["a|b", "a;b"], ["a", "b"]),
        (["10.0", "2.0", None], ["2", "10"]),
        (["401.0;401", "038.0", "250.00"], ["038.0", "250.00", "401", "401.0"]),
        (["c++", "C++|é", "C++|e\u0301"], ["C++", "é"]),
        (["[0, 1, 1]", "[1, 0, 0]"], ["0", "1", "2"]),
    ],
)
def test_tag_names(cells, names):
    assert read_tags(pd.Series(cells)).names == names


@given(
    st.lists(st.sets(st.sampled_from(["C#", "a, b", "it's", 'say "hi"', "海", "[x]"])), min_size=1)
)
def test_lists_written_as_text_come_back(rows):
    tags = read_tags(pd.Series([str(sorted(row)) for row in rows]))
    assert [{tags.names[i] for i in np.flatnonzero(row)} for row in tags.matrix.toarray()] == rows


@pytest.mark.parametrize(
    ("yes", "no"),
    [(1, 0), ("+1", "-1"), (True, False), ("YES", "no"), ("True", "FALSE"), (1.0, 0.0)],
)
def test_forms_of_label_cells(yes, no):
    assert load_whole(table(a=[yes, no, no], b=[yes, yes, no]), "a,b").Y.tolist() == Y


@pytest.mark.parametrize(
    "spec", ["Class*", "class1, Class2", ["Class1", "Class2"], "last:2", "xml"]
)
def test_ways_to_name_the_labels(write, spec):
    if spec == "xml":
        spec = write('<labels><label name="Class2"/><label name="Class1"/></labels>', "l.xml")
    data = load_whole(table(Class1=[1, 0, 0], Class2=[1, 1, 0]), spec)
    assert (data.label_names, data.Y.tolist(), data.feature_names) == (
        ["Class1", "Class2"],
        Y,
        ["x"],
    )


def test_commas_between_numbers_follow_the_file(write):
    assert load_whole(write('x,a\n0.5,"1,2"\n1.5,"2,3"\n'), "a").label_names == ["1", "2", "3"]
    with pytest.raises(InputError, match="holds measurements"):
        load_whole(write("x;a\n0,5;1,2\n1,5;2,3\n"), "a")


def test_one_class_for_each_row_is_multiclass():
    classes = ["cat", "dog", "Cat"]
    for data in load_whole(table(kind=classes), "kind"), load_whole(np.eye(3), classes):
        assert data.schema.multiclass
        assert (data.label_names, data.Y.tolist()) == (["cat", "dog"], [[1, 0], [0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("columns", "spec", "message"),
    [
        (
            {"a": [1, None], "b": [0, 1]},
            "a,b",
            "'a', row 2: an empty cell leaves the label unknown",
        ),
        ({"a": [1, None, 0]}, "a", "'a', row 2: an empty cell"),
        ({"a": ["u", "?", "v"]}, "a", "'a', row 2: '\\?' leaves the label unknown"),
        ({"a": [1, 2], "b": [0, 1]}, "a,b", "'a', row 2: '2' is not a label value"),
        ({"a": [1, 0, -1], "b": [0, 1, 1]}, "a,b", "'a', row 3: '-1' is not a label value"),
        ({"a": [0.5, 1.5]}, "a", "holds measurements"),
        ({"a": [f"u{i}" for i in range(30)]}, "a", "30 different values in 30 rows"),
        ({"a": ["u", "u"]}, "a", "nothing to learn"),
        ({"a": [0, 0], "b": [0, 0]}, "a,b", "No row has a label"),
        ({"tags": ["u", "v"]}, "tag", "no column 'tag' for --labels. Did you mean 'tags'"),
        ({"tags": ["u", "v"]}, "last:2", "does not fit 2 columns"),
        ({"tags": ["u", "v"]}, np.ones((3, 2)), "2 rows of features and 3 of labels"),
    ],
)
def test_bad_labels(columns, spec, message):
    with pytest.raises(InputError, match=message):
        load_whole(table(**columns), spec)


@pytest.mark.parametrize(
    ("columns", "spec"),
    [
        ({"moods": ["a|b", "b", "a"], "city": ["u", "v", "u"]}, "moods"),
        ({"new": [0, 1, 1], "Class1": [0, 1, 0], "Class2": [1, 1, 0]}, "'Class*'"),
        ({"sea": [0, 1, 0], "sun": [1, 1, 0]}, "last:2"),
    ],
)
def test_missing_labels_suggest_a_command(write, columns, spec):
    path = write(table(**columns).to_csv(index=False), "my table.csv")
    with pytest.raises(InputError) as error:
        load_dataset(path)
    assert str(error.value).splitlines()[1] == f"  mlknn tune '{path}' --labels {spec}"


def test_labels_may_be_among_the_columns_of_a_sparse_matrix():
    X = np.random.default_rng(0).poisson(0.3, (60, 4))
    labels = pd.DataFrame({"x1": X[:, 1] > 0, "other": np.arange(60) % 2}).astype(int)
    data = load_dataset(sparse.csr_array(X), labels, test_size=0)
    np.testing.assert_array_equal(data.X.toarray(), X[:, [0, 2, 3]])
