"""What users stored with a release must open in every later one. Never rewrite the fixtures."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mlknn_mlflow import load_model, save_model, tune
from mlknn_mlflow.flavor import sklearn_objects
from mlknn_mlflow.flavor.storage import FORMAT_VERSION
from tests.support import children

FIXTURES = Path(__file__).parent / "format_1"
STORED = sorted(FIXTURES.parent.glob("format_*/*/MLmodel"))


def test_there_are_stored_models():
    assert len(STORED) >= 7
    assert {path.parts[-3] for path in STORED} == {f"format_{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize(
    "folder", [path.parent for path in STORED], ids=lambda path: "/".join(path.parts[-2:])
)
def test_a_stored_model_answers_as_it_did(folder):
    recorded = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
    served = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)
    answers = served.predict(pd.DataFrame(recorded["rows"]))
    assert answers["labels"].tolist() == recorded["labels"]
    for scores, expected in zip(answers["scores"], recorded["scores"], strict=True):
        assert scores == pytest.approx(expected, abs=1e-8)


def test_models_of_two_releases_load_in_one_process(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    save_model(load_model(STORED[0].parent), old)
    shutil.copytree(old, new)
    with (old / "code/mlknn_mlflow/__init__.py").open("a") as source:
        source.write('__version__ = "0.0.1"\n')
    script = """
import json, sys, mlflow
rows = json.load(open(sys.argv[3]))["rows"]
first, second = (mlflow.pyfunc.load_model(folder).predict(rows) for folder in sys.argv[1:3])
print(sys.modules["mlknn_mlflow"].__version__, first.equals(second))
"""
    command = [sys.executable, "-c", script, old, new, STORED[0].parent / "answers.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["0.0.1", "True"]


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_stored_search_resumes(store, version):
    """The tables of formats 3 and 4 have `lifetime_revenue`, which those releases read as dates."""
    folder = FIXTURES.with_name(f"format_{version}")
    stored = json.loads((folder / "search.json").read_text())
    parent = store.create_run("0", tags=stored["tags"]).info.run_id
    for trial in stored["trials"]:
        with mlflow.start_run(tags=trial["tags"] | {"mlflow.parentRunId": parent}):
            mlflow.log_params(trial["params"])
            mlflow.log_metrics(trial["metrics"])

    trials = tune(folder / "search.csv", 3, resume=parent).trials.sort_index()

    assert len(trials) == len(children(store, parent)) == 3
    assert trials["micro_f1"][:2].tolist() == [
        t["metrics"]["cv/micro_f1"] for t in stored["trials"]
    ]


def test_a_parameter_that_scikit_learn_gained_since_gets_its_default():
    older = LogisticRegression(tol=0.5)
    del older.max_iter
    opened = sklearn_objects.from_bytes(sklearn_objects.to_bytes(make_pipeline(older))[0])
    assert clone(opened)[0].get_params() == LogisticRegression(tol=0.5).get_params()
