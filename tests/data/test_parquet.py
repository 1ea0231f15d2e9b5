import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mlknn_mlflow import InputError
from mlknn_mlflow.readers import parquet
from mlknn_mlflow.readers.parquet import parquet_parts, read_parquet

LONG_ID = 2**60 + 1
CLASS = {"_type": "ClassLabel", "names": ["sea", "sun"]}


@pytest.fixture(params=["whole", "in parts"])
def read(request, monkeypatch):
    monkeypatch.setattr(parquet, "_PART_ROWS", 2)
    if request.param == "whole":
        return lambda path: read_parquet(path).frame
    return lambda path: pd.concat(part.frame for part in parquet_parts(path))


@pytest.fixture
def save(tmp_path):
    def save(columns, name="t.parquet", features=None, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.table(columns, metadata=metadata), path, **options)
        return path

    return save


def cells(values):
    return json.loads(values.to_json(orient="values"))


def test_parts_come_in_natural_order_without_markers(tmp_path, save, read):
    for number in range(12):
        save({"x": [number]}, f"part.{number}.parquet")
    save({"x": [12]}, "part.12")
    save({"x": pa.array([], pa.string())}, "part.13.parquet")
    save({"x": [99]}, "_temporary/part.0.parquet")
    for name in ("_SUCCESS", ".part.0.parquet.crc", "README.md"):
        (tmp_path / name).write_text("not data")
    assert read(tmp_path)["x"].to_dict() == {row + 1: row for row in range(13)}


def test_partition_values_stay_as_written(tmp_path, read):
    table = pa.table({"x": range(4), "branch": ["007", "7", "a/b c", None], "year": [2024] * 4})
    pq.write_to_dataset(table, tmp_path / "run=1", partition_cols=["branch", "year"])
    frame = read(tmp_path / "run=1").sort_values("x")
    assert list(frame) == ["x", "branch", "year"]
    assert cells(frame["branch"]) == ["007", "7", "a/b c", None]


def test_a_folder_from_dask(tmp_path, read):
    dask = pytest.importorskip("dask.dataframe")
    rows = dask.from_pandas(pd.DataFrame({"x": range(4), "branch": "N/A"}), npartitions=2)
    rows.to_parquet(tmp_path, partition_on="branch", compute_kwargs={"scheduler": "sync"})
    assert read(tmp_path).to_dict("list") == {"x": [0, 1, 2, 3], "branch": ["N/A"] * 4}


def test_parts_whose_types_differ_slightly(tmp_path, save, read):
    city = pa.array(["Köln"]).dictionary_encode()
    save({"x": [1], "tags": [[]], "a": [None], "b": pa.nulls(1, "double"), "city": city}, "0.pq")
    save({"city": ["Rome"], "x": [0.5], "tags": [["t"]], "a": ["u"], "b": ["v"], "c": [1]}, "1.pq")
    assert cells(read(tmp_path)[["x", "tags", "a", "b", "city", "c"]]) == [
        [1, [], None, None, "Köln", None],
        [0.5, ["t"], "u", "v", "Rome", 1],
    ]
    assert "Some files lack c;" in read_parquet(tmp_path).notes[1]


def test_parts_with_their_own_categories_and_ids(tmp_path):
    for start in (0, 100):
        ids = pd.RangeIndex(start, start + 100, name="id")
        frame = pd.DataFrame({"kind": pd.Categorical(map(str, ids))}, ids)
        frame.to_parquet(tmp_path / f"{start}.parquet")
    assert cells(read_parquet(tmp_path).frame) == [[n, str(n)] for n in range(200)]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"x": ["one"]}, "'x' is int64 in a.parquet but string in b.parquet"),
        ({"y": [1]}, "different tables: b.parquet has y"),
    ],
)
def test_parts_that_disagree_are_refused(tmp_path, save, read, other, message):
    save({"x": [1]}, "a.parquet")
    save(other, "b.parquet")
    with pytest.raises(InputError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.csv", "holds no Parquet files"),
        ("part.0.parquet", "Cannot read part.0.parquet as Parquet"),
        ("_delta_log", "Delta Lake"),
    ],
)
def test_other_folders_are_refused(write, read, name, message):
    with pytest.raises(InputError, match=message):
        read(write("x\n1\n", name).parent)


@pytest.mark.parametrize("zone", [None, UTC])
def test_int96_dates_and_durations(tmp_path, read, zone):
    days = [datetime(2024, 4, 1, 12), datetime(9999, 12, 31), datetime(1, 1, 1)]
    frame = pd.DataFrame({"day": [day.replace(tzinfo=zone) for day in days], "wait": timedelta(2)})
    frame.to_parquet(tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    frame = read(tmp_path / "t.parquet")
    assert frame["day"].tolist() == days
    assert frame["wait"].tolist() == [timedelta(2)] * 3


def test_decimals_become_the_nearest_numbers(save, read):
    price = Decimal("0.300000000000000000")
    columns = {
        "price": [price, None],
        "id": [Decimal(LONG_ID), None],
        "longer": [Decimal(10**30 + 1), None],
        "nested": [{"prices": [price]}, None],
        "map": pa.array([{"a": price}, None], pa.map_(pa.string(), pa.decimal128(38, 18))),
    }
    first, second = read(save(columns)).to_numpy().tolist()
    assert first == [0.3, LONG_ID, str(10**30 + 1), {"prices": [0.3]}, {"a": 0.3}]
    assert pd.isna(second).all()


def test_structs_and_maps_are_dicts_and_long_ids_keep_their_digits(save):
    kind = pa.struct({"inner": pa.struct({"id": pa.int64()}), "map": pa.map_("string", "int64")})
    rows = [{"inner": {"id": LONG_ID}, "map": {"a": 1}}, {"inner": {"id": None}, "map": None}]
    path = save({"id": [LONG_ID, None], "meta": pa.array(rows, kind)})
    frame = read_parquet(path.read_bytes()).frame
    assert frame.to_dict("list") == {"id": [LONG_ID, None], "meta": rows}


def test_what_pandas_saves(tmp_path, read):
    path = tmp_path / "t.parquet"
    tags = pd.array([["a"], ["b"]], dtype=pd.ArrowDtype(pa.list_(pa.string())))
    pd.DataFrame({"tags": tags}, pd.Index(["u", "v"], name="id")).to_parquet(path)
    assert cells(read(path)) == [["u", ["a"]], ["v", ["b"]]]
    pd.DataFrame([[1, 2]] * 3, index=[5, 3, 9]).to_parquet(path)
    assert list(read(path)) == ["x0", "x1"]


@pytest.mark.parametrize(
    ("feature", "codes", "names"),
    [
        (CLASS, [1, -1, None, 0], ["sun", None, None, "sea"]),
        ([CLASS], [[0, 1], None, [], [1]], [["sea", "sun"], None, [], ["sun"]]),
        ({"_type": "Sequence", "feature": CLASS}, [[1, -1]], [["sun", None]]),
        ({"_type": "List", "feature": {"kind": CLASS}}, [[{"kind": 1}]], [[{"kind": "sun"}]]),
    ],
)
def test_hugging_face_classes_get_their_names(save, read, feature, codes, names):
    assert cells(read(save({"y": codes}, features={"y": feature}))["y"]) == names


def test_classes_that_the_names_do_not_fit_are_refused(tmp_path, save, read):
    with pytest.raises(InputError, match="'y' has the class 2"):
        read(save({"y": [2]}, features={"y": CLASS}))
    save({"y": [0]}, "u.parquet", {"y": CLASS | {"names": ["sun", "sea"]}})
    with pytest.raises(InputError, match=r"other class names in u\.parquet"):
        read(tmp_path)
