"""Damaged files of every text format: each is read, or refused with an InputError."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mlknn_mlflow import InputError
from mlknn_mlflow.data import load_whole

HEADER = (
    "@relation 'r: -C 2'\n@attribute a {0,1}\n@attribute 'b\\'s' {0,1} % b\n@attribute x real\n"
)
SAMPLES = {
    "t.svm": ("3 4 2\n0,1 0:0.5 3:2\n1 2:-1e3\n 1:4\n", None),
    "t.arff": (HEADER + "@attribute c {u,v}\n@data\n1,0,0.5,u\n0,1,?,v\n1,1,2,u\n", None),
    "sparse.arff": (HEADER + "@data\n{0 1,2 0.5}\n{}\n{1 1,2 3}\n", None),
    "t.csv": ("x;day;v;t\n1,5;31.12.2024;[1, 2];\"a;b\"\n2;01.01.2025;[3, 4];['a']\n;;;b\n", "t"),
    "t.jsonl": ('{"x": 1, "o": {"v": [1, 2]}, "t": ["a"]}\n{"x": null, "t": ["a", "b"]}\n', "t"),
}
PIECES = [
    *" \n\t,;:{}[]'\"%?-|\\0é\x00",
    "",
    "99999999999999999999",
    "nan",
    "1e999",
    "@data",
    "null",
]
EDITS = st.tuples(st.integers(0, 200), st.integers(0, 6), st.sampled_from(PIECES))


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_file_never_crashes_the_reader(tmp_path, name, edits):
    text, labels = SAMPLES[name]
    for place, length, piece in edits:
        place %= len(text) + 1
        text = text[:place] + piece + text[place + length :]
    (tmp_path / name).write_text(text, encoding="utf-8")
    with suppress(InputError):
        data = load_whole(tmp_path / name, labels)
        assert data.X.shape == (len(data.Y), len(data.feature_names))
        assert np.isin(data.Y, (0, 1)).all()


@pytest.mark.parametrize("name", SAMPLES)
def test_the_undamaged_samples_are_read(tmp_path, name):
    text, labels = SAMPLES[name]
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert load_whole(tmp_path / name, labels).Y.shape[1] == 2
