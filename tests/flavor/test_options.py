"""The options that every MLflow flavor has."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pytest
import yaml
from mlflow.models import Model
from mlflow.pyfunc import scoring_server
from scipy import sparse

from mlknn_mlflow import InputError, MLkNNClassifier, load_dataset, save_model
from tests.support import mixed_table, numeric_table

DATA = load_dataset(numeric_table(), "tags")
MODEL = MLkNNClassifier().fit(DATA.X, DATA.Y, DATA.schema)
ROWS = numeric_table(2).drop(columns="tags")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def requirements(**options):
    save_model(MODEL, "model", **options)
    lines = Path("model/requirements.txt").read_text().splitlines()
    conda = yaml.safe_load(Path("model/conda.yaml").read_text())
    assert conda["dependencies"][-1]["pip"] == lines
    return [line.partition("==")[0] for line in lines]


def served():
    return mlflow.pyfunc.load_model("model", suppress_warnings=True)


def reply_to(body):
    model = served()
    reply = scoring_server.invocations(
        body, "application/json", model, model.metadata.get_input_schema()
    )
    return [row["labels"] for row in json.loads(reply.response)["predictions"]]


@pytest.mark.parametrize("given", ["req.txt", Path("req.txt"), ["-r req.txt"], ["rich", "typer"]])
def test_extra_requirements_come_from_a_file_or_a_list(given):
    Path("req.txt").write_text("# a comment\nrich\ntyper\n")
    assert requirements(extra_pip_requirements=given)[-3:] == ["scipy", "rich", "typer"]


@pytest.mark.parametrize(
    "options",
    [
        {"pip_requirements": ["numba"]},
        {"conda_env": {"dependencies": ["pip", {"pip": ["numba"]}]}},
        {"conda_env": Path("env.yaml")},
    ],
)
def test_requirements_can_be_replaced(options):
    Path("env.yaml").write_text("dependencies: [pip, {pip: [numba]}]")
    assert requirements(**options) == ["mlflow", "numba"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra_pip_requirements": "rich"}, "no file rich"),
        ({"pip_requirements": ["a"], "extra_pip_requirements": ["b"]}, "only one of"),
        ({"code_paths": "mine.py"}, "is a list"),
    ],
)
def test_mistaken_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        save_model(MODEL, "model", **options)


def test_the_current_folders_uv_project_stays_out():
    for name in ("uv.lock", "pyproject.toml"):
        Path(name).write_text("")
    save_model(MODEL, "model")
    assert not {"uv.lock", "pyproject.toml"} & {path.name for path in Path("model").iterdir()}


def test_no_signature_is_stored_if_none_is_wanted():
    save_model(MODEL, "model", signature=False, input_example=ROWS)
    assert Model.load("model").signature is None


@pytest.mark.parametrize(
    ("example", "count"),
    [
        (ROWS.to_dict("list"), 2),
        (ROWS.to_dict("records"), 2),
        (ROWS.iloc[0].to_dict(), 1),
        (ROWS.iloc[0], 1),
        (ROWS.to_numpy()[0], 1),
        (sparse.csr_array(ROWS.to_numpy()), 2),
    ],
)
def test_an_example_in_any_form_is_a_request_that_works(example, count):
    expected = [labels[:1] for labels in MODEL.predict_proba(ROWS).argsort()[:count, ::-1]]
    expected = [[DATA.label_names[label] for label in row] for row in expected]
    save_model(MODEL, "model", input_example=(example, {"top_k": 1}))
    assert reply_to(Path("model/serving_input_example.json").read_text()) == expected
    assert served().predict(served().input_example, {"top_k": 1})["labels"].tolist() == expected


def test_a_column_signature_takes_the_training_frame():
    table = mixed_table().assign(count=np.arange(160) % 40).astype({"colour": "category"})
    table.at[3, "vector"] = None
    data, rows = load_dataset(table, "tags"), table.drop(columns=["id", "tags"])
    model = MLkNNClassifier().fit(data.X, data.Y, data.schema)
    save_model(model, "plain")
    save_model(model, "model", column_signature=True, input_example=rows[:3])
    expected = mlflow.pyfunc.load_model("plain").predict(rows)
    assert served().predict(rows).equals(expected)
    request = Path("model/serving_input_example.json").read_text()
    assert reply_to(request) == expected["labels"][:3].tolist()
    with pytest.raises(mlflow.MlflowException, match="price"):
        served().predict(rows.drop(columns="price"))


def test_a_column_signature_without_names_takes_an_array():
    X = (DATA.X * 10).astype(int)
    model = MLkNNClassifier().fit(X, DATA.Y)
    save_model(model, "model", column_signature=True)
    assert served().predict(X)["labels"].map(len).tolist() == model.predict(X).sum(axis=1).tolist()
