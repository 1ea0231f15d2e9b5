"""`monitor` names broken columns, tells them apart from drift, and logs what it finds."""

import json
import subprocess

import mlflow
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mlknn_mlflow import InputError, MLkNNClassifier, monitor, retrain, save_model
from tests.support import PROJECT, mlknn
from tests.workflows.tables import (
    CHAMPION,
    NAME,
    STRONG,
    indicators,
    measurements,
    micro_f1,
    patients,
    quick_tune,
)

LABELLED = patients(500, seed=1)
TRAFFIC = LABELLED.drop(columns="tags")


@pytest.fixture
def champion(store):
    return quick_tune(patients(1_000), **STRONG, scaling="standard")


def broken(result):
    return {name: problem for name, problem in result.columns if problem}


def test_ordinary_rows_raise_no_alarm_and_are_scored_if_they_have_labels(champion):
    for table in (TRAFFIC, TRAFFIC.assign(tags="")):
        result = monitor(CHAMPION, table)
        assert [column.name for column in result.columns] == TRAFFIC.columns.tolist()
        assert (result.has_problem, result.drift, result.unchecked) == (False, [], [])
        assert result.metrics == {}
    result = monitor(CHAMPION, LABELLED)
    assert repr(result) == "No problem and no drift was found in 500 rows."
    assert result.metrics["micro_f1"] == pytest.approx(micro_f1(champion.model, LABELLED))


@pytest.mark.parametrize(
    "learners",
    ["mlknn", "binary_relevance", LogisticRegression()],
    ids=["mlknn", "binary relevance", "a custom estimator"],
)
def test_a_fault_is_told_apart_from_drift_for_every_learner(store, learners):
    quick_tune(patients(1_000), 2, learners=learners)
    result = monitor(CHAMPION, TRAFFIC.assign(smokes=False, a=TRAFFIC["a"] * 1_000))
    assert (list(broken(result)), result.drift) == (["a", "smokes"], [])
    assert "Consider retraining" not in result.summary

    result = monitor(CHAMPION, TRAFFIC.assign(a=TRAFFIC["a"] + 1.2))
    assert not result.has_problem
    assert result.drift[0] == "the values have moved in 'a'"
    assert result.drift[1].startswith("the labels have other rates (rain ")
    assert result.summary.endswith("Consider retraining.")


def test_labels_that_are_missing_shifted_or_merely_harder_are_told_apart(champion):
    half = monitor(CHAMPION, LABELLED.assign(tags=LABELLED["tags"][:250]))
    assert "not labelled yet" in half.label_problem
    shifted = monitor(CHAMPION, LABELLED.assign(tags=np.roll(LABELLED["tags"], 1)))
    assert "do not fit the rows" in shifted.label_problem
    harder = monitor(CHAMPION, LABELLED.assign(tags=measurements(500, 1, noise=1.1)["tags"]))
    assert not harder.has_problem
    assert harder.drift[-1].startswith("micro_f1 is 0.")


def test_columns_that_cannot_be_read_are_named_and_no_cell_is_logged(store, champion, caplog):
    table = TRAFFIC.drop(columns="age").assign(dose=np.nan).astype({"b": object})
    table.loc[7, "b"] = "ask Dr Meier"
    table.to_csv("today.csv", index=False)
    result = monitor(CHAMPION, "today.csv")
    assert list(broken(result)) == ["b", "dose", "age"]
    assert broken(result)["age"] == "it is missing from the table"
    assert "line 9: 'ask Dr Meier'" in caplog.text
    logged = mlflow.artifacts.load_text(f"runs:/{result.run_id}/findings.json")
    assert json.loads(logged)["problems"] == broken(result)
    assert "Meier" not in logged + str(store.get_run(result.run_id))


def test_a_table_without_any_of_the_columns_is_a_mistake(store, champion):
    runs = len(store.search_runs(["0"]))
    with pytest.raises(InputError, match="Missing columns"):
        monitor(CHAMPION, TRAFFIC.add_prefix("other_"))
    assert len(store.search_runs(["0"])) == runs


def test_a_few_rows_are_not_called_sound(champion):
    result = monitor(CHAMPION, TRAFFIC[:10].assign(dose=np.nan))
    assert result.summary == "The columns could not be checked."
    assert result.unchecked == ["The table has only 10 rows, and the checks need 30."]


def test_each_check_is_tied_to_its_version_and_the_series_spans_versions(store, champion):
    first = monitor(CHAMPION, TRAFFIC)
    retrain(CHAMPION, patients(1_000))
    second = monitor(CHAMPION, TRAFFIC[:200].assign(dose=np.nan))
    runs = [store.get_run(each.run_id) for each in (first, second)]
    assert [run.data.params["model_version"] for run in runs] == ["1", "2"]
    assert [run.data.tags["status"] for run in runs] == ["ok", "problem"]
    linked = mlflow.models.get_model_info(f"models:/{NAME}/2").model_id
    assert [each.model_id for each in runs[1].inputs.model_inputs] == [linked]

    (series,) = {run.data.tags["mlflow.parentRunId"] for run in runs}
    for key, values in {"rows": [500, 200], "broken_columns": [0, 1], "version": [1, 2]}.items():
        history = store.get_metric_history(series, f"monitor/{key}")
        assert [(point.step, point.value) for point in history] == list(enumerate(values))


def test_a_column_name_stays_text_in_the_runs_description(store):
    name = "[click](http://localhost/x) <b>"
    quick_tune(patients(300).rename(columns={"dose": name}), **STRONG)
    result = monitor(CHAMPION, TRAFFIC.assign(**{name: np.nan}))
    note = store.get_run(result.run_id).data.tags["mlflow.note.content"]
    assert "click" in note
    assert "[click]" not in note
    assert "<b>" not in note


def test_an_older_model_says_what_cannot_be_checked(store):
    table = measurements(300, seed=1).drop(columns="tags")
    result = monitor(PROJECT / "tests/flavor/format_4/tuned", table.assign(a=table["a"] + 1.5))
    assert result.unchecked[0].startswith("The columns were not checked")
    assert "other rates (rain" in result.drift[0]


def test_a_plain_fit_and_a_pipeline_are_monitored(store):
    table = measurements(400)
    X, Y = table.drop(columns="tags"), indicators(table)
    save_model(MLkNNClassifier().fit(X.to_numpy(), Y), "plain")
    save_model(make_pipeline(StandardScaler(), MLkNNClassifier()).fit(X, Y), "pipeline")
    assert list(broken(monitor("plain", X.assign(b=0.0).to_numpy()))) == ["x1"]
    result = monitor("pipeline", X)
    assert "outside a Pipeline" in result.unchecked[0]
    assert store.get_run(result.run_id).data.tags["status"] == "unchecked"


def test_the_commands_give_the_same_finding(champion):
    LABELLED.assign(smokes=False).to_csv("today.csv", index=False)
    result = json.loads(mlknn("monitor", CHAMPION, "today.csv", "--json", status=1).stdout)
    problems = {column["name"]: column["problem"] for column in result["columns"]}
    assert problems.pop("smokes").startswith("0% of its values are true, against 18%")
    assert set(problems.values()) == {None}
    for command in ("predict", "evaluate"):
        assert mlknn(command, CHAMPION, "today.csv").stderr.splitlines() == [result["summary"]]


def test_mlflow_run_monitors(store, champion):
    TRAFFIC.assign(a=TRAFFIC["a"] + 1).to_csv("june.csv", index=False)
    options = ["-e", "monitor", f"-Pmodel_uri={CHAMPION}", "-Pdata=june.csv"]
    subprocess.run(["mlflow", "run", PROJECT, "--env-manager", "local", *options], check=True)
    (run,) = store.search_runs(["0"], "params.model_version = '1'")
    assert (run.info.run_name, run.data.tags["status"]) == ("monitor june", "drift")
