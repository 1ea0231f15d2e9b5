import json
import pickle
from functools import reduce
from operator import getitem

import mlflow
import numpy as np
import pytest
from scipy import sparse

from mlknn_mlflow import (
    InputError,
    MLkNNClassifier,
    load_dataset,
    load_model,
    log_model,
    save_model,
)
from mlknn_mlflow.flavor.storage import allows_explain, checksum
from mlknn_mlflow.scorers.registry import POSTPROCESSORS
from tests.support import answers_of, mixed_table, numeric_table

DATA = load_dataset(numeric_table(), "tags")
MODEL = MLkNNClassifier().fit(DATA.X, DATA.Y, DATA.schema)
WIDE = {"scaling": "quantile", "feature_weights": "covariance", "blend": 0.5, "cut_for": "macro_f1"}


@pytest.fixture
def folder(tmp_path):
    save_model(MODEL, tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("postprocessor", POSTPROCESSORS)
@pytest.mark.parametrize("params", [{}, WIDE, WIDE | {"ridge": "linear"}])
def test_a_loaded_model_is_the_saved_one(tmp_path, postprocessor, params):
    data = load_dataset(mixed_table(), "tags")
    model = MLkNNClassifier(postprocessor=postprocessor, **params).fit(data.X, data.Y, data.schema)
    save_model(model, tmp_path)
    for copy in (load_model(tmp_path), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        np.testing.assert_array_equal(answers_of(copy, data.X_test), answers_of(model, data.X_test))
        np.testing.assert_array_equal(copy.kneighbors(), model.kneighbors())


def test_sparse_rows_and_classes_survive(tmp_path):
    X = sparse.random(60, 50, density=0.1, random_state=0, format="csr")
    y = np.array(["x", "y", "z"] * 20)
    model = MLkNNClassifier(k=np.int64(3), scaling="tfidf").fit(X, y)
    save_model(model, tmp_path)
    np.testing.assert_array_equal(load_model(tmp_path).predict(X), model.predict(X))
    answers = mlflow.pyfunc.load_model(str(tmp_path)).predict(X)
    assert answers["labels"].tolist() == [[name] for name in model.predict(X)]


def test_the_folder_holds_no_pickle_and_never_names_this_package_as_a_requirement(folder):
    assert {path.name for path in (folder / "data").iterdir()} == {"model.json", "arrays.npz"}
    with np.load(folder / "data/arrays.npz", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "biuf" for name in arrays)
    assert "mlknn" not in (folder / "requirements.txt").read_text()


def test_load_model_runs_no_code_from_the_folder(folder):
    (folder / "code/mlknn_mlflow/__init__.py").write_text("raise SystemExit")
    np.testing.assert_array_equal(load_model(folder).predict(DATA.X), MODEL.predict(DATA.X))


def test_saving_never_overwrites(folder):
    with pytest.raises(InputError, match="already exists"):
        save_model(MLkNNClassifier(k=1).fit(DATA.X, DATA.Y), folder)
    assert load_model(folder).k == 10


def test_a_failed_save_leaves_nothing(tmp_path):
    with pytest.raises(mlflow.MlflowException, match="DataFrame"):
        save_model(MODEL, tmp_path / "model", input_example=object())
    assert list(tmp_path.iterdir()) == []


def test_a_newer_format_is_refused(folder):
    path = folder / "data/model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        load_model(folder)


def test_log_model_registers_with_names_an_example_and_a_column_signature(store):
    info = log_model(
        MLkNNClassifier().fit(DATA.X, DATA.Y),
        registered_model_name="tags",
        feature_names=DATA.feature_names,
        label_names=DATA.label_names,
        column_signature=True,
        input_example=numeric_table(2).drop(columns="tags"),
    )
    served = mlflow.pyfunc.load_model("models:/tags/1")
    assert info.signature.inputs.input_names() == DATA.feature_names
    best = served.predict(served.input_example, {"top_k": 1})["labels"]
    expected = MODEL.predict_proba(served.input_example).argmax(axis=1)
    assert best.tolist() == [[DATA.label_names[label]] for label in expected]


def test_explaining_is_off_unless_the_owner_allows_it(folder, tmp_path):
    save_model(MODEL, tmp_path / "open", allow_explain=True)
    assert not allows_explain(folder / "data")
    assert allows_explain(tmp_path / "open/data")


def test_skops_is_required_only_where_it_is_used(folder):
    assert "skops" not in (folder / "requirements.txt").read_text()


@pytest.mark.parametrize("name", ["model.json", "arrays.npz"])
@pytest.mark.parametrize("harm", ["truncate", "empty", "flip", "delete"])
def test_a_damaged_file_is_refused(folder, name, harm):
    path = folder / "data" / name
    content = path.read_bytes()
    place = content.index(b'"k": 10') + 6 if name == "model.json" else len(content) // 2
    flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
    path.unlink()
    if harm != "delete":
        path.write_bytes({"truncate": content[:-40], "empty": b"", "flip": flipped}[harm])
    with pytest.raises(InputError, match="is damaged"):
        load_model(folder)


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (["space", "measures"], lambda quantiles: quantiles[:2]),
        (["space", "weights"], lambda weights: weights[:1]),
        (["training", "rows"], lambda rows: rows[:, :3]),
        (["training", "rows"], lambda rows: rows[:-1]),
        (["training", "rows"], lambda rows: rows * np.nan),
        (["training", "labels", "$csr", 1], lambda indices: indices + 4),
        (["training", "labels", "$csr", 2], lambda pointers: pointers[::-1]),
        (["scorers", "postprocessor", "posterior"], lambda posterior: posterior[:-1]),
        (["scorers", "ridge", "weights"], lambda weights: weights[:-1]),
        (["threshold", "at"], lambda at: at[:3]),
        (["record", "ranks"], lambda ranks: ranks[:-1]),
        (["record", "ranked_rows"], lambda rows: rows + 1_000),
        (["record", "summary", "columns"], lambda columns: columns + 1),
    ],
)
def test_wrong_shapes_and_indices_are_refused_despite_a_right_checksum(tmp_path, place, change):
    save_model(MLkNNClassifier(**WIDE).fit(DATA.X, DATA.Y), tmp_path)
    data = tmp_path / "data"
    state = json.loads((data / "model.json").read_text())
    name = reduce(getitem, place, state)["$array"]
    with np.load(data / "arrays.npz") as stored:
        arrays = dict(stored)
    np.savez(data / "arrays.npz", **arrays | {name: change(arrays[name])})
    (data / "model.json").write_text(json.dumps(state | {"sha256": checksum(state, data)}))
    with pytest.raises(InputError, match=r"is damaged \((?!its files differ)"):
        load_model(tmp_path)


def test_a_model_is_stored_as_it_was_fitted(tmp_path):
    model = MLkNNClassifier(5, blend=0.5).fit(DATA.X, DATA.Y)
    save_model(model.set_params(k=7, postprocessor="half"), tmp_path)
    loaded = load_model(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(DATA.X), model.predict_proba(DATA.X))
    np.testing.assert_allclose(loaded.leave_one_out().aucs, model.leave_one_out().aucs)
