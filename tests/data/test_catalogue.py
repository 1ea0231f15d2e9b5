import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from mlknn_mlflow.data import (
    catalogue,
    describe,
    load_dataset,
    load_labelled,
    load_whole,
    read_rows,
)
from mlknn_mlflow.errors import InputError

ARFF = "@relation r\n@attribute x real\n@attribute a {0,1}\n@attribute b {0,1}\n@data\n0.5,1,0\n"
FILES = {
    "scene.xml": '<labels><label name="a"/><label name="b"/></labels>',
    "scene-train.arff": ARFF + "1.5,0,1\n",
    "scene-test.arff": ARFF,
}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that a loopback server offers in place of the real host."""
    folder = tmp_path / "host" / catalogue.MULAN / "scene"
    folder.mkdir(parents=True)
    for name, text in FILES.items():
        (folder / name).write_bytes(text.encode())
        monkeypatch.setitem(catalogue.SHA256, name, hashlib.sha256(text.encode()).hexdigest())
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "host")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(catalogue, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MLKNN_DATA_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_set_is_downloaded_once(served):
    assert load_dataset("scene").X.tolist() == [[0.5], [1.5]]
    (served / "scene-train.arff").unlink()
    assert load_dataset("scene").X.tolist() == [[0.5], [1.5]]


def test_a_changed_download_is_refused_and_not_kept(served, tmp_path):
    (served / "scene-train.arff").write_text(ARFF)
    with pytest.raises(InputError, match="checksum differs"):
        load_dataset("scene")
    assert not (tmp_path / "cache" / "scene" / "scene-train.arff").exists()


def test_a_failed_download_says_where_to_put_the_file(served):
    (served / "scene.xml").unlink()
    with pytest.raises(InputError, match="set MLKNN_DATA_DIR"):
        load_dataset("scene")


def test_yeast_needs_no_download():
    data = load_dataset("yeast")
    assert (data.X.shape, data.Y_test.shape) == ((1500, 103), (917, 14))
    np.testing.assert_array_equal(load_labelled("yeast", data.schema)[0], data.X_test)
    figures = describe(load_whole("yeast"))
    assert (figures["rows"], figures["distinct_label_sets"]) == (2417, 198)
    assert figures["cardinality"] == pytest.approx(4.237, abs=1e-3)


def test_a_misspelt_name():
    with pytest.raises(InputError, match="Did you mean 'yeast'"):
        load_dataset("yaest")


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("scene", (1211, 1196, 294, 6)),
        ("image135", (1200, 800, 135, 5)),
        ("emotions", (391, 202, 72, 6)),
        ("birds", (322, 323, 260, 19)),
        ("medical", (333, 645, 1449, 45)),
        ("enron", (1123, 579, 1001, 53)),
        ("bibtex", (4880, 2515, 1836, 159)),
    ],
)
def test_named_sets(data_dir, name, shape):
    data = load_dataset(name)
    assert (len(data.Y), *data.X_test.shape, data.Y.shape[1]) == shape


def test_yeast_is_the_same_from_every_source(data_dir):
    packaged = load_dataset("yeast")
    arff = load_dataset(
        data_dir / "yeast/yeast-train.arff", test=data_dir / "yeast/yeast-test.arff"
    )
    for part in ("X", "Y", "X_test", "Y_test"):
        np.testing.assert_array_equal(getattr(arff, part), getattr(packaged, part))
    libsvm = load_whole(data_dir / "formats/yeast_test.txt")
    np.testing.assert_array_equal(libsvm.X.toarray(), packaged.X_test)
    np.testing.assert_array_equal(libsvm.Y, packaged.Y_test)


def test_meka_files(data_dir):
    folder = data_dir / "formats"
    music = load_whole(folder / "Music.arff")
    assert (music.X.shape, music.Y.shape) == ((592, 71), (592, 6))
    [(X, _)] = read_rows(folder / "Music_missing_classes.arff", music.schema)
    np.testing.assert_array_equal(X, music.X)
    assert load_whole(folder / "Enron.arff.bz2").Y.shape == (1702, 53)
    with pytest.raises(InputError, match=r"'c-class'.* is not a label value"):
        load_whole(folder / "solar_flare.arff")


def test_goemotions(data_dir):
    folder = data_dir / "goemotions"
    data = load_dataset(folder / "train.csv", "emotions", folder / "test.csv")
    assert (data.Y.shape, data.Y_test.shape) == ((43410, 28), (5427, 28))
    assert (data.feature_names, data.schema.id_columns) == (["text"], ("id",))


def test_cooking_is_the_same_from_the_whole_file(data_dir, tmp_path, monkeypatch):
    parts = load_dataset("cooking")
    (tmp_path / "cooking").mkdir()
    whole = b"".join(
        (data_dir / f"cooking/cooking.{part}").read_bytes() for part in ("train", "valid")
    )
    (tmp_path / "cooking/cooking.stackexchange.txt").write_bytes(whole)
    monkeypatch.setenv("MLKNN_DATA_DIR", str(tmp_path))
    data = load_dataset("cooking")
    assert data.X_test.equals(parts.X_test)
    assert data.label_names == parts.label_names
    assert (data.labels != parts.labels).nnz == 0
