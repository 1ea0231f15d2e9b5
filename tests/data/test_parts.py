"""A large file is read in parts for prediction, with the same result as in one piece."""

import pandas as pd
import pytest

from mlknn_mlflow import InputError
from mlknn_mlflow.data import read_rows
from mlknn_mlflow.readers import decoding, parquet
from mlknn_mlflow.schema import Column, Schema

SCHEMA = Schema((Column("x"), Column("note", "text")), ("a",), id_columns=("id",))
LINES = ["A title", "id,x,note", *(f"{row:04},{row}.5,some words" for row in range(300))]


def read(tmp_path, lines):
    (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
    return joined_parts(tmp_path / "t.csv")


def joined_parts(path):
    parts = [pd.concat(part, axis=1) for part in read_rows(path, SCHEMA)]
    return len(parts), pd.concat(parts, ignore_index=True)


def shrink_the_limits(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(parquet, "_PART_ROWS", 70)


@pytest.mark.parametrize(
    "late_line", ["9999,,", '9999,1,"two\nlines"', "9999,12%,percent", "", ",,"]
)
@pytest.mark.parametrize("place", [200, 302])
def test_parts_add_up_to_the_whole(tmp_path, monkeypatch, late_line, place):
    lines = [*LINES[:place], late_line, *LINES[place:]]
    whole = read(tmp_path, lines)[1]
    shrink_the_limits(monkeypatch)
    count, joined = read(tmp_path, lines)
    assert count > 3
    pd.testing.assert_frame_equal(joined, whole)


@pytest.mark.parametrize("cell", ["oops", "inf"])
def test_a_late_mistake_is_named_by_its_line_in_the_file(tmp_path, monkeypatch, cell):
    shrink_the_limits(monkeypatch)
    with pytest.raises(InputError, match="'x', line 251"):
        read(tmp_path, [*LINES[:250], f"9999,{cell},words", *LINES[250:]])


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.bz2", "t.csv.zip", "t.parquet"])
def test_packed_files_come_in_parts_too(tmp_path, monkeypatch, name):
    table = pd.DataFrame({"x": 0.5, "note": "words"}, pd.RangeIndex(5, 605, 2, name="id"))
    path = tmp_path / name
    (table.to_parquet if name == "t.parquet" else table.to_csv)(path)
    shrink_the_limits(monkeypatch)
    count, joined = joined_parts(path)
    assert count > 3
    assert joined["id"].tolist() == [str(number) for number in table.index]

    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="Cannot read it"):
        joined_parts(path)


def test_a_late_mistake_in_parquet_is_named_by_its_row(tmp_path, monkeypatch):
    pd.DataFrame({"x": ["1"] * 250 + ["oops"], "note": "words"}).to_parquet(tmp_path / "t.parquet")
    shrink_the_limits(monkeypatch)
    with pytest.raises(InputError, match="'x', row 251"):
        joined_parts(tmp_path / "t.parquet")


def test_a_part_of_empty_rows_is_passed_over(tmp_path, monkeypatch):
    table = pd.DataFrame({"id": "a", "x": 0.5, "note": "words"}, range(70)).reindex(range(75))
    table.to_parquet(tmp_path / "t.parquet")
    table[70:].to_parquet(tmp_path / "empty.parquet")
    shrink_the_limits(monkeypatch)
    assert len(joined_parts(tmp_path / "t.parquet")[1]) == 70
    with pytest.raises(InputError, match="no rows"):
        joined_parts(tmp_path / "empty.parquet")
