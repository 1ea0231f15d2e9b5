import json
import shlex
import subprocess
from io import StringIO
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from mlknn_mlflow import load_model
from tests.support import PROJECT, children, mixed_table, mlknn, numeric_table


def test_from_a_users_file_to_predictions(store):
    mixed_table().to_csv("shop.csv", index=False, sep=";", decimal=",")
    later = mixed_table(40, seed=1)
    later.to_csv("later.csv", index=False)
    later[:1].drop(columns="tags").to_csv("one.csv", index=False)

    figures = json.loads(mlknn("describe", "shop.csv", "--labels", "tags", "--json").stdout)
    assert (figures["rows"], figures["features"], figures["labels"]) == (160, 6, 4)

    options = (
        "--labels",
        "tags",
        "--test",
        "later.csv",
        "--trials",
        8,
        "--allow-explain",
        "--json",
    )
    result = json.loads(mlknn("tune", "shop.csv", *options).stdout)
    assert result["test"]["micro_f1"] > 0.85
    assert load_model(result["model_uri"]).k == result["best_params"]["k"]

    uri = "models:/mlknn-shop@champion"
    evaluated = json.loads(mlknn("evaluate", uri, "later.csv", "--json").stdout)
    assert evaluated.pop("per_label")["C++"]["support"] == later["tags"].str.contains("C").sum()
    assert evaluated == result["test"]
    mlknn("predict", uri, "later.csv", "--output", "out.csv")
    predicted = pd.read_csv("out.csv", keep_default_na=False)
    assert predicted["id"].tolist() == later["id"].tolist()
    same = predicted["labels"].str.split("|").map(set) == later["tags"].str.split("|").map(set)
    assert same.mean() == result["test"]["subset_accuracy"]
    first_lines = Path("out.csv").read_text().splitlines()[:2]
    assert mlknn("predict", uri, "one.csv").stdout.splitlines() == first_lines

    explained = pd.read_csv(StringIO(mlknn("predict", uri, "one.csv", "--explain").stdout))
    served = mlflow.pyfunc.load_model(uri).predict(pd.read_csv("one.csv"), {"explain": True})
    nearest = json.loads(explained["neighbors"][0])[0]
    assert nearest == served["neighbors"][0][0]
    tags = mixed_table().set_index("id")["tags"][nearest["id"]]
    assert set(nearest["labels"]) == set(filter(None, tags.split("|")))
    assert "C++" in mlknn("evaluate", uri, "later.csv").stdout


def test_the_summary_ends_with_commands_that_work(store):
    numeric_table().to_csv("t.csv", index=False)
    for _ in range(2):
        summary = mlknn("tune", "t.csv", "--labels", "tags", "--trials", 1).stdout
    assert "classic ML-kNN" in summary
    assert "mlflow models serve -m models:/mlknn-t@challenger" in summary
    promotion = next(line for line in summary.splitlines() if "mlknn promote" in line)
    subprocess.run(shlex.split(promotion), check=True)
    assert int(store.get_registered_model("mlknn-t").aliases["champion"]) == 2


def test_mlflow_run_from_another_folder_with_a_space_in_the_path(store):
    Path("my data").mkdir()
    numeric_table().to_csv("my data/beach photos.csv", index=False)
    options = ["data=my data/beach photos.csv", "labels=tags", "trials=3", "k=3:9", "test_size=0.3"]
    command = ["mlflow", "run", PROJECT, "--env-manager", "local"]
    subprocess.run([*command, *(f"-P{option}" for option in options)], check=True)

    version = store.get_model_version_by_alias("mlknn-beach-photos", "champion")
    assert len(children(store, version.run_id)) == 3
    assert len(store.search_runs(["0"])) == 4  # the launcher's run is the parent
    assert 3 <= int(store.get_run(version.run_id).data.params["best_of_3/k"]) <= 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tune", "nowhere.csv"], "nowhere.csv"),
        (["tune", "t.csv"], "--labels tags"),
        (["tune", "t.csv", "--labels", "tags", "--objective", "f1"], "micro_f1"),
        (["predict", "models:/nothing@champion", "t.csv"], "nothing"),
        (["evaluate", "no-folder", "t.csv"], "no-folder"),
        (["predict", ".", "t.csv", "--output", "mlflow.db"], "not an earlier output"),
    ],
)
def test_a_mistake_exits_with_2_and_a_few_lines(store, arguments, message):
    numeric_table().to_csv("t.csv", index=False)
    done = mlknn(*arguments, status=2)
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert len(done.stderr.splitlines()) < 10
    assert store.search_runs(["0"]) == []


def test_mlflow_run_refuses_an_experiment_that_it_cannot_honour(store):
    command = ["mlflow", "run", PROJECT, "--env-manager", "local", "-Pexperiment=other"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "--experiment-name 'other'" in done.stderr
    assert [run.info.status for run in store.search_runs(["0"])] == ["FAILED"]
