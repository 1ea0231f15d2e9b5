"""Pretrained encoders, from a table to an endpoint."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests

from mlknn_mlflow import InputError, load_dataset, load_model, retrain, tune
from mlknn_mlflow.features import embeddings, pretrained
from mlknn_mlflow.features.embeddings import PictureNetwork
from tests.support import SENTENCE_ENCODER, mlknn, server, write_album

pytestmark = [pytest.mark.xdist_group("encoders"), pytest.mark.usefixtures("encoders")]


@pytest.fixture
def encoded(monkeypatch):
    """The names of the pictures that go through the network."""
    names, batches = [], PictureNetwork.batches

    def watched(self, pictures):
        names.extend(picture.name for picture in pictures)
        return batches(self, pictures)

    monkeypatch.setattr(PictureNetwork, "batches", watched)
    return names


def test_pictures_from_a_table_to_the_endpoint(store, encoded, tmp_path):
    table = write_album(Path("album"), 36, seed=1)
    shutil.copy("album/0.jpg", "album/copy.jpg")
    table = pd.concat([table, table[:1].assign(photo="copy.jpg")], ignore_index=True)
    table.assign(size=table.index % 5 + 0.5).to_csv("album/photos.csv", index=False)
    data = load_dataset("album/photos.csv", "tags", test_size=0.3)
    assert data.is_test[0] == data.is_test[-1]
    result = tune(data, 3, folds=2, k=3, allow_explain=True)
    assert result.test["micro_f1"] > 0.8
    assert len(encoded) == 36
    tune(data, 1, folds=2, k=3)
    assert retrain(result.model_uri, "album/photos.csv").test == result.test
    assert len(encoded) == 36

    new = write_album(Path("new"), 2, seed=2).assign(size=1.5)
    new.to_csv("new/photos.csv", index=False)
    mlknn("predict", result.model_uri, "new/photos.csv", "--explain", "--output", "out.jsonl")
    expected = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert expected["photo"] == "0.jpg"
    assert expected["neighbors"][0]["id"] in set(table["photo"])

    folder = Path(mlflow.artifacts.download_artifacts(result.model_uri, dst_path="model"))
    assert {file.suffix for file in folder.glob("data/encoders/*/*")} == {".json", ".safetensors"}
    assert "\ntorch==" in (folder / "requirements.txt").read_text()
    content, nowhere = Path("new/0.jpg").read_bytes(), str(tmp_path / "empty")
    bare = {"HF_HOME": nowhere, "HF_HUB_CACHE": nowhere, "HF_ASSETS_CACHE": nowhere}
    with server("models", "serve", "-m", folder, "--env-manager", "local", env=bare) as address:

        def post(cell):
            return requests.post(
                f"{address}/invocations", json={"dataframe_records": [{"photo": cell, "size": 1.5}]}
            )

        (served,) = post(base64.b64encode(content).decode()).json()["predictions"]
        assert served["labels"] == expected["labels"]
        assert served["scores"] == pytest.approx(expected["scores"], abs=1e-4)
        path = str(Path("new/0.jpg").absolute())
        for cell in (path, f"{address}/0.jpg", base64.b64encode(content[:700]).decode(), 7):
            assert post(cell).status_code == 400
        as_csv = requests.post(
            f"{address}/invocations", f"photo,size\n{path},1", headers={"Content-Type": "text/csv"}
        )
        assert "never opened" in as_csv.text
    assert not Path(nowhere).exists()


def test_the_report_shows_pictures_only_where_that_is_allowed(store):
    table = write_album(Path(), 24, seed=3)
    data = load_dataset(table[:20], "tags", table[20:].assign(tags="round|red|<i>"))
    for allowed in (False, True):
        run_id = tune(data, 1, folds=2, k=3, allow_explain=allowed, register=False).run_id
        page = mlflow.artifacts.load_text(f"runs:/{run_id}/report.html")
        assert ("data:image/jpeg" in page) == allowed
        assert "<i>" not in page


def test_sentences_add_meaning_and_the_model_keeps_the_encoder(store):
    shutil.copytree(pretrained.Weights.named(SENTENCE_ENCODER).folder, "mine")
    Path("mine/note.txt").write_text("so that it is another encoder")
    things = {"animal": "dog cat horse cow sheep goat", "vehicle": "car bus train truck van tram"}
    rows = [
        (f"{start} a {word} today", tag)
        for tag, words in things.items()
        for word in words.split()
        for start in ("I saw", "there was", "we met")
    ]
    table = pd.DataFrame(rows, columns=["text", "tags"])
    uri = tune(table, 2, labels="tags", encoder="mine", test_size=0, folds=2, k=3).model_uri
    shutil.rmtree("mine")
    pretrained._folders.clear()
    texts = ["I saw a donkey today", "I saw a lorry today", None]
    served = mlflow.pyfunc.load_model(uri).predict(pd.DataFrame({"text": texts}))
    assert served["labels"].tolist()[:2] == [["animal"], ["vehicle"]]
    assert retrain(uri, table).model.schema_.features[0].encoder[0] == "mine"

    folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path="model"))
    next(folder.glob("data/encoders/*/vocab.txt")).write_text("other")
    with pytest.raises(InputError, match="encoder's files differ"):
        load_model(folder)


def test_vectors_are_the_librarys_and_only_training_ones_are_kept():
    from sentence_transformers import SentenceTransformer

    own, texts = pretrained.Weights.named(SENTENCE_ENCODER), ["a b", "A longer text.", "a b"]
    found = embeddings.embed(own, pd.Series([*texts, None]))
    np.testing.assert_allclose(
        found[:3], SentenceTransformer(SENTENCE_ENCODER).encode(texts), atol=1e-5
    )
    assert not found[3].any()
    script = f"""
import sys, pandas
from mlknn_mlflow.features import embeddings, pretrained
embeddings.embed(pretrained.Weights.named({SENTENCE_ENCODER!r}), pandas.Series({texts}))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    before = embeddings._cache_file(own).read_bytes()
    embeddings.embed(own, pd.Series(["from a request"]), size=384)
    assert embeddings._cache_file(own).read_bytes() == before


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("no/such-model", "cannot be downloaded"),
        (".", "safetensors"),
        (pretrained.PICTURE_ENCODER, "kind image"),
    ],
)
def test_a_wrong_encoder_is_refused(tmp_path, monkeypatch, encoder, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        load_dataset(["one two three four"] * 4, [["a"], ["b"]] * 2, encoder=encoder)
