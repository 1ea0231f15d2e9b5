import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from mlknn_mlflow.data import choose_output
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor.answers import Answers
from mlknn_mlflow.inspection.tags import read_tags
from mlknn_mlflow.metrics import Candidates, Predictions

NEAREST = [{"id": "7", "distance": 0.5, "labels": ["海"]}]


@pytest.fixture(autouse=True)
def at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def predict(path, names=("a", "海"), id_columns=("id",), explain=False):
    """Write two parts of one row each; the first has no id and no labels."""
    output = choose_output(Path(path), Path("~/in.csv"))
    as_columns = Answers.as_arrow if output.format.holds_lists else Answers.as_text
    parts = []
    for row_id, labels, nearest in ((None, [], []), ("007", [1, 0], NEAREST)):
        starts, scores = np.array([0, len(labels)]), np.array([0.75, 0.5])[: len(labels)]
        candidates = Candidates(starts, np.array(labels, dtype=int), len(names))
        explained = {"neighbors": [nearest]} if explain else {}
        answers = Answers(
            names, Predictions(candidates, scores > 0, scores, scores), None, {}, explained
        )
        parts.append((pd.DataFrame(dict.fromkeys(id_columns, (row_id,))), as_columns(answers)))
    output.write(parts)


def test_text_never_becomes_a_formula(capsys):
    ids = pd.DataFrame({"=id": ["=1+1", "@a", "-1", "海", None]})
    choose_output(None, Path("in.csv")).write([(ids, {"score": -0.5})])
    lines = ["'=id,score", "'=1+1,-0.5", "'@a,-0.5", "-1,-0.5", "海,-0.5", ",-0.5"]
    assert capsys.readouterr().out.splitlines() == lines


@pytest.mark.parametrize(("name", "separator"), [("o.csv", ","), ("o", ","), ("o.TSV", "\t")])
def test_text_replaces_an_empty_file_and_earlier_output(name, separator):
    Path(name).touch()
    predict(name, explain=True)
    predict(name)
    expected = "id,labels,scores\n,,\n007,海|a,0.7500|0.5000\n"
    assert Path(name).read_text("utf-8") == expected.replace(",", separator)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("o.parquet", lambda path: pq.read_table(path).to_pylist()),
        ("o.jsonl", lambda path: list(map(json.loads, path.read_bytes().splitlines()))),
    ],
)
def test_formats_with_lists(name, read):
    predict(name)
    predict(name, explain=True)
    assert read(Path(name)) == [
        {"id": None, "labels": [], "scores": [], "neighbors": []},
        {"id": "007", "labels": ["海", "a"], "scores": [0.75, 0.5], "neighbors": NEAREST},
    ]


def test_an_id_column_with_an_answers_name_is_kept():
    predict("o.csv", id_columns=("labels", "input_labels", "scores"))
    header = ["input_input_labels", "input_labels", "input_scores", "labels", "scores"]
    assert pd.read_csv("o.csv").columns.tolist() == header


def test_a_label_with_a_bar_is_read_back_as_one():
    predict("o.csv", names=('a|"b"', "海"))
    cells = pd.read_csv("o.csv")["labels"]
    assert cells.tolist() == ["[]", '["海", "a|\\"b\\""]']
    assert read_tags(cells).names == ['a|"b"', "海"]


@pytest.mark.parametrize("spelling", ["in.csv", "~/in.csv", "soft.csv", "hard.csv"])
def test_the_input_is_refused_even_if_it_is_an_earlier_output(spelling):
    predict("in.csv")
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    with pytest.raises(InputError, match="would replace the input"):
        predict(spelling)


@pytest.mark.parametrize("name", ["o.csv", "o.jsonl", "o.parquet", "o.db"])
@pytest.mark.parametrize(
    "content", [b"labels,scores,x\n", b'["labels", "scores"]', b"\xff\0", b"\n"]
)
def test_other_files_are_kept(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match="not an earlier output"):
        predict(name)
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize(
    ("path", "message"),
    [("o.csv.gz", "not write .gz"), ("missing/o.csv", "No such file"), (".", "is a folder")],
)
def test_a_hopeless_path_is_refused_before_any_row(path, message):
    with pytest.raises(InputError, match=message):
        choose_output(Path(path), Path("in.csv"))


def test_a_pipe_is_written_to():
    reading, writing = os.pipe()
    predict(f"/dev/fd/{writing}")
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert pipe.readline() == b"id,labels,scores\n"
