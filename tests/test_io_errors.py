"""Full disks, closed pipes, narrow encodings and stores that cannot be written."""

import os
import re
import resource
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from mlknn_mlflow import MLkNNClassifier, save_model, tune
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.tracking.store import require_readable
from tests.support import numeric_table

PREDICT = ("predict", "model", "t.csv")


@pytest.fixture(autouse=True)
def table(store):
    numeric_table().to_csv("t.csv", index=False)


@pytest.fixture
def model():
    X = numeric_table().drop(columns="tags")
    fitted = MLkNNClassifier(k=3).fit(X, (X > 0).add_prefix("high "))
    save_model(fitted, "model")
    X.to_csv("t.csv", index=False)


def run(*arguments, stdout=subprocess.PIPE, most_bytes=resource.RLIM_INFINITY):
    return subprocess.run(
        [sys.executable, "-m", "mlknn_mlflow", *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
        text=True,
        timeout=120,
        check=False,
    )


def test_labels_stay_readable_in_ascii(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    shown = run("describe", "t.csv", "--labels", "tags").stdout
    assert re.search(r"caf\\xe9 \| +\d+ \| ###", shown)


def test_a_reader_that_has_left_ends_the_command_silently(model):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        done = run(*PREDICT, "--output", "/dev/stdout", stdout=pipe)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output():
    with Path("/dev/full").open("w") as full:
        done = run("describe", "t.csv", "--labels", "tags", "--json", stdout=full)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 2)
    assert "No space left" in done.stderr


def test_a_full_disk_keeps_the_earlier_predictions(model):
    Path("out").mkdir()
    Path("out/o.csv").write_text("labels,scores\n")
    done = run(*PREDICT, "--output", "out/o.csv", most_bytes=1000)
    assert done.returncode == 2
    assert "Cannot write out/o.csv (File too large)" in done.stderr
    assert [file.read_text() for file in Path("out").iterdir()] == ["labels,scores\n"]


def test_a_store_that_fills_up_says_how_to_resume():
    most_bytes = Path("mlflow.db").stat().st_size + 50_000
    done = run("tune", "t.csv", "--labels", "tags", most_bytes=most_bytes)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert re.search(
        r"The MLflow store .* failed.*mlknn tune t.csv --resume \w+", done.stderr, re.S
    )


def test_a_store_that_cannot_be_opened_is_refused(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///t.csv/mlflow.db")
    with pytest.raises(InputError, match=r"Cannot write to the MLflow store sqlite:///t\.csv"):
        tune("t.csv")
    with pytest.raises(InputError, match="Cannot read the MLflow store"):
        require_readable()


def test_a_read_only_store_is_refused_only_for_writing(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///file:mlflow.db?mode=ro&uri=true")
    require_readable()
    with pytest.raises(InputError, match="readonly database"):
        tune("t.csv")


def test_unwritable_artifacts_are_found_before_the_first_trial(store):
    with sqlite3.connect("mlflow.db") as database:
        database.execute("UPDATE experiments SET artifact_location = 't.csv/artifacts'")
    with pytest.raises(NotADirectoryError):
        tune("t.csv", labels="tags")
    assert [run.info.status for run in store.search_runs(["0"])] == ["FAILED"]
