"""The precision target and the audit, as users call them."""

import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from mlknn_mlflow import InputError, audit, retrain, tune
from tests.support import TAGS, mlknn, numeric_table


def test_a_champion_with_a_precision_is_not_beaten_by_recall_alone(store):
    table = numeric_table(6_000)
    result = tune(table, 4, labels="tags", folds=2, min_precision=0.93, blend=0)
    assert result.objective == "micro_recall"
    assert result.test["micro_precision"] > 0.92
    page = mlflow.artifacts.load_text(f"runs:/{result.run_id}/report.html")
    assert "share of rows handled" in page
    assert "How many labels seem wrong?" in page
    assert retrain(result.model_uri, table).test == result.test
    loose = tune(table, 2, labels="tags", folds=2, blend=0)
    assert (loose.contest.outcome, loose.registration.alias) == ("better", "challenger")
    assert "precision of 0.93" in loose.registration.reason


def test_a_precision_out_of_reach_registers_nothing(store):
    with pytest.raises(InputError, match=r"0\.999 cannot be reached"):
        tune(numeric_table(), 3, labels="tags", min_precision=0.999)
    assert not store.search_registered_models()


@pytest.fixture
def spoiled(store):
    """Rows 5 and 6 lose and gain a tag against all evidence; an empty row comes before them."""
    table = numeric_table(600)
    table["tags"] = ["|".join(TAGS[row]) for row in table.iloc[:, :4].to_numpy() > 0.3]
    table.loc[5:6, "a"], table.loc[5:6, "tags"] = [1.6, -1.2], ["", TAGS[0]]
    table.loc[5:6, ["b", "c", "d"]] = -0.7, -0.6, -0.5
    table.insert(0, "id", [f"=r{row}" for row in table.index])
    table.loc[2] = None
    table.to_csv("t.csv", index=False)


def test_the_audit_puts_the_spoiled_rows_first(store, spoiled):
    found = audit("t.csv", "tags")
    assert not store.search_runs(["0"])
    assert found["score"].is_monotonic_decreasing
    first = found[:4].set_index("row").loc[[5, 6]]
    assert first[["id", "label", "given"]].to_numpy().tolist() == [
        ["=r5", "sea", 0],
        ["=r6", "sea", 1],
    ]
    table = pd.read_csv("t.csv").set_index("id")
    assert table.loc[first["neighbors"][5], "tags"].str.contains("sea").tolist() == [True] * 3


def test_the_command_takes_a_recipe_and_replaces_only_its_own_output(store, spoiled):
    uri = tune("t.csv", 3, labels="tags", folds=2).model_uri
    Path("out.csv").write_text("row,id,label,given,score,neighbors\n")
    mlknn("audit", "t.csv", "--model", uri, "--output", "out.csv")
    assert {"'=r5", "'=r6"} <= set(pd.read_csv("out.csv")["id"][:4])
    assert np.isin(pd.read_csv("out.csv")["given"], [0, 1]).all()
    Path("out.csv").write_text("labels,scores\n")
    assert (
        "earlier output of audit" in mlknn("audit", "t.csv", "--output", "out.csv", status=2).stderr
    )


def test_a_notebook_gets_a_bar_and_a_short_result(store, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    shown = repr(tune(numeric_table(), 3, labels="tags")).splitlines()
    assert "3/3" in capsys.readouterr().err
    assert len(shown) == 4
    assert shown[0].startswith("Best of 3 trials: k=")
