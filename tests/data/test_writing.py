import os

import pandas as pd
import pytest

from mlknn_mlflow.data import write_csv
from mlknn_mlflow.errors import InputError


def test_text_never_becomes_a_formula(capsys):
    write_csv([pd.DataFrame({"=id": ["=1+1", "@a", "-1", "海", None], "score": -0.5})], None)
    lines = ["'=id,score", "'=1+1,-0.5", "'@a,-0.5", "-1,-0.5", "海,-0.5", ",-0.5"]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_failed_write_keeps_the_old_file(write, monkeypatch):
    path = write("old")
    write_csv([pd.DataFrame({"a": [1]})], path)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(InputError, match="No space left"):
        write_csv([pd.DataFrame({"a": [2]})], path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["a\n1\n"]
