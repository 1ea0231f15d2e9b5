import pandas as pd
import pytest

from mlknn_mlflow import InputError
from mlknn_mlflow.readers.arff import read_arff

HEADER = "@relation r\n@attribute x real\n@attribute c {u v}\n@attribute s string\n@data\n"


@pytest.fixture
def read(tmp_path):
    return lambda text: read_arff(tmp_path / "t.arff", text)


def dated(declared, *cells):
    return f"@relation r\n@attribute day date {declared}\n@data\n" + "\n".join(map(repr, cells))


def rows_of(table):
    return list(zip(*map(table.column, table.names), strict=True))


@pytest.mark.parametrize(
    "first", ["1,v,a,{2}", "1, v, a, { 0.5 } % heavy", "1 v a {2}", "{0 1,1 v,2 a},{1e-3}"]
)
def test_weights_are_passed_over_with_a_note(read, first):
    table = read(f"{HEADER}{first}\n{{2 'b,{{2}}'}}")
    assert rows_of(table) == [(1, "v", "a"), (0, "u", "b,{2}")]
    assert table.notes == ("Instance weights, given for 1 row, are not used.",)


@pytest.mark.parametrize(
    "row",
    [
        "1\tv\t'a, b'",
        "1  v \t'a, b'",
        "1,v\t'a, b'",
        "1\t,\tv, 'a, b'",
        "{ 0 1\t1 v 2 'a, b' }",
    ],
)
def test_tabs_and_spaces_separate_values(read, row):
    table = read(HEADER + row)
    assert (rows_of(table), table.notes) == ([(1, "v", "a, b")], ())


def test_an_unquoted_space_does_not_make_up_for_a_missing_value(read):
    with pytest.raises(InputError, match="Line 6 does not match"):
        read(HEADER + "1,New York")


def test_nominal_columns_are_categories_with_gaps(read):
    values = read(HEADER + "1,v,a\n2,?,b\n3,u,c").frame["c"]
    expected = pd.Categorical(["v", None, "u"])
    pd.testing.assert_extension_array_equal(values.array, expected)


@pytest.mark.parametrize(
    ("declared", "cell", "expected"),
    [
        ("", "2024-04-01T13:05:09", "2024-04-01 13:05:09"),
        ("", "9999-12-31", "9999-12-31"),
        ("yy-MM-dd", "24-04-01", "2024-04-01"),
        ("dd.MM.yy", "01.04.78", "1978-04-01"),
        ("d/M/yy", "1/4/2024", "2024-04-01"),
        ("yyyyMMddHHmm", "202404011305", "2024-04-01 13:05"),
        ("yyyy-DDD", "2024-092", "2024-04-01"),
        ("'EEE, d MMM yyyy h:mm a'", "Monday, 1 April 2024 1:05 PM", "2024-04-01 13:05"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "2024-04-01T02:00:00.250+0200", "2024-04-01 0:00:00.25"),
    ],
)
def test_dates_are_read_as_declared(read, declared, cell, expected):
    days = read(dated(declared, cell) + "\n?").frame["day"]
    assert days.dtype == "datetime64[us]"
    assert days.tolist() == [pd.Timestamp(expected), pd.NaT]


@pytest.mark.parametrize("cell", ["2024-13-01", "01.04.2024", "today"])
def test_a_date_that_does_not_fit_is_refused_by_line(read, cell):
    with pytest.raises(InputError, match=f"'day', line 5: '{cell}' does not fit"):
        read(dated("yyyy-MM-dd", "2024-04-01", cell))


@pytest.mark.parametrize("declared", ["yyyy-mm-dd", "yyyy-MM-DD", "yyyy-ww", "'yyyy-MM-dd HH:MM'"])
def test_a_date_format_that_would_mislead_is_refused(read, declared):
    with pytest.raises(InputError, match="Cannot use the date format"):
        read(dated(declared, "2024-04-01"))
