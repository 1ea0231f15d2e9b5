"""A broken column is named, a drifted one is told apart, and an ordinary one raises no alarm."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mlknn_mlflow.schema import Column, Schema
from mlknn_mlflow.schema.column_checks import check_columns
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.distribution import Distribution
from mlknn_mlflow.schema.summary import Summary

WORDS = ["die", "der", "und", "für", "Größe", "über", "nicht", "Bestellung", "Rechnung", "später"]
KINDS = {"flag": "boolean", "shop": "category", "day": "date", "note": "text", "vector": "vector"}


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": random.normal(70, 12, rows).round(1),
            "skewed": np.where(random.random(rows) < 0.15, np.nan, random.lognormal(0, 1.5, rows)),
            "count": random.poisson(1, rows),
            "flag": random.random(rows) < 0.15,
            "shop": random.choice(["North", "South", "East"], rows, p=[0.6, 0.3, 0.1]),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, rows), "D"),
            "note": [" ".join(random.choice(WORDS, size)) for size in random.integers(4, 30, rows)],
            "vector": list(random.normal(1, 1, (rows, 8))),
        }
    )


def checker(training):
    columns = (Column(name, KINDS.get(name, "number"), size=8) for name in training)
    schema = Schema(tuple(columns), ("tag",))
    summary = Summary.of(convert_rows(training, schema), schema)

    def check(later):
        problems, drifted = check_columns(summary, convert_rows(later, schema), schema)
        names = training.columns
        return {names[at]: text for at, text in problems.items()}, names[drifted].tolist()

    return check, summary


check, SUMMARY = checker(table(2_000))
LATER = table(300, seed=1)


@given(st.integers(1, 10_000), st.integers(30, 1_000))
def test_ordinary_rows_have_no_broken_column(seed, rows):
    assert check(table(rows, seed))[0] == {}


@pytest.mark.parametrize("name", LATER.columns)
@pytest.mark.parametrize("part", [1, 0.5])
def test_an_emptied_column_of_any_kind_is_named(name, part):
    problems, _ = check(LATER.assign(**{name: LATER[name].where(LATER.index >= part * 300)}))
    assert list(problems) == [name]
    assert "of its cells are empty" in problems[name]


@pytest.mark.parametrize(
    ("name", "spoil", "said"),
    [
        ("weight", lambda cells: cells * 1_000, "as in another unit"),
        ("skewed", lambda cells: cells / 10, "as in another unit"),
        ("weight", lambda cells: cells * 2.2, "outside the usual range of 4"),
        ("weight", lambda cells: -cells, "outside the usual range"),
        ("weight", lambda cells: cells.mask(cells.index < 45, cells * 1_000), "far outside"),
        ("weight", lambda cells: cells.mask(cells.index < 60, -999), "20% of its cells hold the"),
        ("skewed", lambda cells: cells.fillna(0), "of its values are zero"),
        ("count", lambda cells: cells * 0, "100% of its values are zero"),
        ("flag", lambda cells: cells & False, "0% of its values are true, against 1"),
        ("flag", lambda cells: ~cells, "of its values are true"),
        ("shop", lambda cells: "North", "100% of its cells hold the same value"),
        ("shop", lambda cells: cells.replace("South", "S"), "it now lacks 'South'"),
        ("shop", lambda cells: cells.mask(cells.index < 90, cells.str.upper()), "letter case"),
        ("day", lambda cells: pd.Timestamp("1970-01-20"), "dates lie far outside"),
        ("note", lambda cells: cells.str[:20], "same length"),
        ("note", lambda cells: cells.str.encode("utf-8").str.decode("latin-1"), "wrong encoding"),
        ("note", lambda cells: cells.str[::-1], "another language"),
        ("vector", lambda cells: cells * 0, "values are zero"),
        ("vector", lambda cells: cells * 100, "another scale"),
    ],
)
def test_a_fault_is_described(name, spoil, said):
    problems, _ = check(LATER.assign(**{name: spoil(LATER[name])}))
    assert list(problems) == [name]
    assert said in problems[name]


@pytest.mark.parametrize(
    ("name", "move"),
    [
        ("weight", lambda cells: cells + 18),
        ("skewed", lambda cells: cells * 3),
        ("count", lambda cells: cells + cells.index % 3),
        ("flag", lambda cells: cells | (cells.index < 100)),
        ("shop", lambda cells: cells.mask(cells.index < 100, "West")),
        ("note", lambda cells: cells + " " + cells),
    ],
)
def test_drift_is_no_fault(name, move):
    assert check(LATER.assign(**{name: move(LATER[name])})) == ({}, [name])


def test_later_dates_and_a_constant_column_are_neither_fault_nor_drift():
    check, _ = checker(table(500).assign(year=2024))
    assert check(LATER.assign(year=2025, day=pd.Timestamp("2027-05-01"))) == ({}, [])


def test_a_column_that_follows_the_order_of_the_rows_may_go_on_doing_so():
    def dated(rows, start):
        numbers = np.arange(start, start + rows)
        return table(rows, start).assign(month=numbers // 300 + 1, counter=numbers)

    check, _ = checker(dated(2_400, 0))
    assert check(dated(300, 2_400))[0] == {}
    assert list(check(dated(300, 2_400).assign(month=np.nan))[0]) == ["month"]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("shop", lambda cells: cells.str[0]),
        ("shop", lambda cells: "EAST"),
        ("weight", np.zeros_like),
    ],
)
def test_a_column_by_which_the_training_rows_were_sorted_is_still_checked(name, spoil):
    check, _ = checker(table(2_000).sort_values(name))
    assert list(check(LATER.assign(**{name: spoil(LATER[name])}))[0]) == [name]


@pytest.mark.parametrize("copies", [0, 30])
@pytest.mark.parametrize("rows", [3, 12, 40, 2_000])
def test_the_summary_reveals_no_single_row(rows, copies):
    training = table(rows)
    training.loc[1, ["weight", "shop", "note"]] = 98765.4, "Secret", "classified ☃"
    summary = checker(pd.concat([training, training.loc[[1] * copies]], ignore_index=True))[1]
    stored = json.dumps(summary.export(), default=np.ndarray.tolist, ensure_ascii=False)
    assert not any(word in stored for word in ("Secret", "classified", "☃"))
    assert summary.distribution.quantiles[0].max() < 120
    assert not np.isin(training["skewed"], summary.distribution.quantiles[1]).any()


def test_ranks_follow_the_values_and_set_missing_ones_apart():
    later = LATER.sort_values("skewed")
    columns = (Column(name, KINDS.get(name, "number"), size=8) for name in later)
    schema = Schema(tuple(columns), ("tag",))
    ranks = SUMMARY.ranks(convert_rows(later, schema), schema).astype(int)
    assert (np.diff(ranks[1]) >= 0).all()
    assert (ranks[1] == 255).tolist() == later["skewed"].isna().tolist()
    assert len(set(zip(later["shop"], ranks[4], strict=True))) == len(set(ranks[4])) == 3


def test_a_summary_survives_its_export():
    restored = Summary.restore(SUMMARY.export())
    assert (restored.categories, restored.texts) == (SUMMARY.categories, SUMMARY.texts)


CELLS = st.sampled_from([0.0, np.nan, 1.0, 2.0, 0.1]) | st.floats(-1e100, 1e100)


@given(arrays(np.float64, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=CELLS))
def test_the_counts_are_those_of_a_plain_loop(measures):
    found = Distribution.of(measures, np.zeros(len(measures)))
    for at, cells in enumerate(measures):
        values = [cell for cell in cells if cell != 0 and not np.isnan(cell)]
        marks = found.quantiles[at]
        assert found.filled[at] == sum(not np.isnan(cell) for cell in cells)
        assert found.nonzero[at] == len(values)
        assert found.commonest[at] == max(map(values.count, values), default=0)
        assert found.below[at].tolist() == [sum(v < mark for v in values) for mark in marks]
        assert found.outside[at] == sum(not marks[0] <= v <= marks[-1] for v in values)
        assert (np.diff(marks) >= 0).all()
