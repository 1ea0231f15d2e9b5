import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.kinds import infer_column
from mlknn_mlflow.schema import Column, convert

NAN = np.nan


def read(cells):
    values = pd.Series(cells)
    column = infer_column("c", values)
    return column, convert(column, values)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", " 2 ", "", "NA", "?"], [1.5, 2, NAN, NAN, NAN]),
        (["1,5", "1.234", "1.234,5"], [1.5, 1234, 1234.5]),
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1 234,5", "1'000"], [1234.5, 1000]),
        (["−1.5", "1.5-", "(1.5)", "１２"], [-1.5, -1.5, -1.5, 12]),
        (["$3", "4 €", "50%"], [3, 4, 0.5]),
        ([1, "2.5", None], [1, 2.5, NAN]),
        (pd.array([1, None], dtype="Int64"), [1, NAN]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    column, values = read(cells)
    assert column.kind == "number"
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["yes", "No", ""], "boolean"),
        ([True, None], "boolean"),
        (["M", "F"], "category"),
        (["1", "2", "3", "4+", "4+"], "category"),
        (["01234", "99501"], "category"),
        (["New York", "Los Angeles"], "category"),
        (["1.2.10", "1.3.1"], "category"),
        (pd.Categorical([1, 2]), "category"),
        (["the sea was calm today", "what a fine red sunset"], "text"),
        (["今天海面非常平静啊", "多么美丽的红色日落"], "text"),
        ([datetime.date(2024, 1, 2), None], "date"),
        (["[0.1, 0.2]", "[ 1.  2.]"], "vector"),
        (["0.1 0.2 0.3", "1.0 2.0 3.0"], "vector"),
        ([np.ones(3), None], "vector"),
    ],
)
def test_kinds_and_converting_twice(cells, kind):
    column, values = read(cells)
    assert column.kind == kind
    pd.testing.assert_series_equal(convert(column, values), values)
    assert convert(column, pd.Series([None, None])).isna().all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "oops", "4"], "'c', row 3: 'oops' is not a number"),
        ([1.0, np.inf], "row 2: 'inf' is infinite"),
        (["1", "1e999"], "row 2: '1e999' is infinite"),
        (["1,234", "2,345"], "decimal comma or a thousands separator"),
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        (["2024-01-02", "2024-01-03", "soon"], "row 3: 'soon' is not a date"),
        ([[1, 2], [3, 4], [5]], "row 3: '5' does not hold 2 numbers"),
        (["[1, 2]", "[3, 4]", "[1, ..., 2]"], "row 3: .* is not a list of finite numbers"),
    ],
)
def test_refusals_name_the_cell(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-13", "2024-02-01T11:00:00+01:00"],
        ["13/01/2024", "1/2/2024 10:00"],
        ["1/13/24", "2/1/24 10:00 AM"],
        ["13.01.2024", "01.02.2024 10:00:00"],
        ["Jan 13, 2024", "2024-02-01 10:00"],
    ],
)
def test_date_formats(cells):
    assert read(cells)[1].tolist() == [pd.Timestamp(2024, 1, 13), pd.Timestamp(2024, 2, 1, 10)]


def test_one_row_is_read_as_training_was():
    date, _ = read(["13/01/2024"])
    assert convert(date, pd.Series(["01/02/2024"]))[0] == pd.Timestamp(2024, 2, 1)
    number, _ = read(["1,5"])
    assert convert(number, pd.Series(["1,234", 1.234])).tolist() == [1.234, 1.234]


def test_one_category_however_it_is_typed():
    values = convert(Column("c", "category"), pd.Series([3, 3.0, "3", "3.0", "007", "NA"]))
    assert values.tolist() == ["3", "3", "3", "3", "007", "NA"]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_written_floats_come_back_exactly(numbers, decimal):
    cells = pd.Series([repr(number).replace(".", decimal) for number in numbers])
    assert convert(Column("c", decimal=decimal), cells).tolist() == numbers


@given(
    st.lists(
        st.none() | st.text() | st.floats() | st.integers() | st.lists(st.floats()), min_size=1
    ),
    st.sampled_from(["number", "boolean", "category", "date", "text", "vector", None]),
)
def test_any_cells_are_read_or_refused(cells, kind):
    values = pd.Series(cells, dtype=object)
    try:
        converted = convert(Column("c", kind) if kind else infer_column("c", values), values)
    except InputError:
        return
    assert len(converted) == len(cells)


def test_spaces_within_a_date_do_not_matter():
    dates = read(["20-JAN-2019 10:15:05.40", "31-MAR-2019  10:15:05.40"])[1]
    assert dates.dt.strftime("%m-%d %H").tolist() == ["01-20 10", "03-31 10"]


@pytest.mark.parametrize("form", [int, float, str])
def test_eight_digits_under_a_dates_name_are_a_date(form):
    cells = pd.Series([form(20240131), form(20231205), None])
    column = infer_column("order_date", cells)
    expected = [pd.Timestamp("2024-01-31"), pd.Timestamp("2023-12-05"), pd.NaT]
    assert convert(column, cells).tolist() == expected
    assert convert(column, pd.Series(["2024-01-31"])).tolist() == expected[:1]
    assert infer_column("amount", cells).kind == "number"
