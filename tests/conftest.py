import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_EXPERIMENT_NAME"):
    os.environ.pop(name, None)  # never write into a developer's own store
os.environ |= {"HF_HUB_OFFLINE": "1", "SPARK_LOCAL_IP": "127.0.0.1"}
_vectors = tempfile.TemporaryDirectory()
os.environ["HF_ASSETS_CACHE"] = _vectors.name
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

import mlflow  # noqa: E402  (telemetry is decided on import)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, one folder each."""
    folder = os.environ.get("MLKNN_DATA_DIR")
    if not folder:
        pytest.skip("needs the public data sets: set MLKNN_DATA_DIR")
    return Path(folder)


@pytest.fixture(scope="session")
def encoders():
    from mlknn_mlflow import InputError
    from mlknn_mlflow.features.pretrained import PICTURE_ENCODER, Weights
    from tests.support import SENTENCE_ENCODER

    try:
        for name in (PICTURE_ENCODER, SENTENCE_ENCODER):
            Weights.named(name)
    except InputError:
        pytest.skip(f"needs the encoders extra, and {name} in Hugging Face's cache")


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Creating MLflow's tables takes a second, so tests copy them."""
    path = tmp_path_factory.mktemp("template") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def store(empty_database, tmp_path, monkeypatch):
    """A client of a real, empty MLflow store in the current folder; subprocesses use it too."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(empty_database, "mlflow.db")
    with sqlite3.connect("mlflow.db") as database:
        database.execute("UPDATE experiments SET artifact_location = ?", [f"{tmp_path}/mlruns/0"])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    yield mlflow.MlflowClient()
    while mlflow.active_run():
        mlflow.end_run()
