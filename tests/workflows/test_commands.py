"""A model's life as a pipeline leads it: by commands, JSON and exit statuses."""

import json
import subprocess

import pytest

from tests.support import PROJECT, mlknn
from tests.workflows.tables import (
    CHAMPION,
    NAME,
    STRONG,
    WEAK,
    aliases,
    indicators,
    measurements,
    micro_f1,
    quick_tune,
)

TABLE = measurements(600)


@pytest.fixture
def champion(store):
    TABLE.to_csv("weather.csv", index=False)
    return quick_tune("weather.csv", **WEAK)


def mlflow_run(*arguments):
    subprocess.run(["mlflow", "run", PROJECT, "--env-manager", "local", *arguments], check=True)


def test_tune_compare_and_roll_back(store, champion):
    axes = [f"--{name}={value}" for name, value in STRONG.items()]
    search = ["--labels=tags", "--trials=1", "--folds=2", f"--model-name={NAME}", *axes]
    marks = ["--tag", "export=2025-03", "--tag", "query=a=b", "--run-name", "March"]
    result = json.loads(mlknn("tune", "weather.csv", *search, *marks, "--json").stdout)
    contest = result["contest"]
    assert (contest["outcome"], contest["metric"]) == ("better", "micro_f1")
    assert 0 < contest["interval"][0] < contest["difference"] < contest["interval"][1]
    assert result["test"].keys() >= {"precision_at_1", "precision_at_3", "precision_at_5"}
    run, tags = store.get_run(result["run_id"]), {"export": "2025-03", "query": "a=b"}
    assert run.info.run_name == "March"
    assert run.data.tags.items() >= tags.items()
    assert store.get_model_version(NAME, "2").tags.items() >= tags.items()

    previous = f"models:/{NAME}@previous"
    compared = json.loads(mlknn("compare", CHAMPION, previous, "weather.csv", "--json").stdout)
    assert (compared["outcome"], compared["rows"]) == ("better", contest["rows"])
    assert compared["difference"] == pytest.approx(contest["difference"])

    assert "version 1 is @champion" in mlknn("promote", previous).stdout
    assert aliases(store) == {"champion": 1, "previous": 2}


def test_retrain_gives_its_contest_and_the_deleted_rows(store, champion):
    TABLE[20:].to_csv("april.csv", index=False)
    done = mlknn("retrain", CHAMPION, "april.csv", "--promote", "never", "--json")
    result = json.loads(done.stdout)
    assert (result["contest"]["outcome"], result["alias"]) == ("tie", "challenger")
    assert 10 < result["deleted_rows"]["1"] <= 20


def test_evaluate_gives_figures_by_label_and_can_fail(champion):
    fresh = measurements(200, seed=1)
    fresh.to_csv("fresh.csv", index=False)
    score = micro_f1(champion.model, fresh)
    done = mlknn("evaluate", CHAMPION, "fresh.csv", "--json", "--fail-under", score - 0.01)
    sea = json.loads(done.stdout)["per_label"]["sea"]
    is_sea = indicators(fresh)["sea"] == 1
    assert sea["support"] == is_sea.sum()
    assert sea["recall"] == pytest.approx(champion.model.predict(fresh[is_sea])[:, 1].mean())

    failed = mlknn("evaluate", CHAMPION, "fresh.csv", "--fail-under", score + 0.01, status=1)
    assert f"micro_f1 is {score:.4f}" in failed.stderr
    assert "wind" in failed.stdout


def test_mlflow_run_can_leave_the_winner_unregistered(store):
    TABLE.to_csv("weather.csv", index=False)
    mlflow_run("-Pdata=weather.csv", "-Plabels=tags", "-Ptrials=1", "-Pno_register=true")
    assert store.search_registered_models() == []
    assert len(store.search_logged_models(["0"])) == 1


def test_mlflow_run_retrains(store, champion):
    options = [f"-Pmodel_uri={CHAMPION}", "-Pdata=weather.csv", "-Ptest_size=0", "-Ptag=month=May"]
    mlflow_run("-e", "retrain", *options)
    assert aliases(store) == {"champion": 2, "previous": 1}
    assert store.get_model_version(NAME, "2").tags["month"] == "May"
