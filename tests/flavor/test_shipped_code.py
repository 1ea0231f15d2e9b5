import os
import subprocess
import sys
from pathlib import Path

import mlflow
import pytest

import mlknn_mlflow
from mlknn_mlflow import MLkNNClassifier, save_model

MODEL = MLkNNClassifier(k=1).fit([[0], [1]], [[0, 1], [1, 0]])
WHERE_A_KERNEL_IS_CACHED = """
import sys
sys.path.insert(0, "code")
from numba.core.dispatcher import Dispatcher
from mlknn_mlflow.neighbors import inverted
kernels = [each for each in vars(inverted).values() if isinstance(each, Dispatcher)]
print(inverted.__file__, *{each.stats.cache_path for each in kernels} - {None})
"""


def test_a_model_is_a_dozen_files(tmp_path):
    save_model(MODEL, tmp_path)
    assert sum(path.is_file() for path in tmp_path.rglob("*")) <= 12


@pytest.mark.parametrize(
    ("blocked", "place"),
    [(0, "code/mlknn_mlflow/__pycache__"), (1, "cache"), (2, "code/mlknn_mlflow/modules.pyz")],
)
def test_the_modules_open_wherever_something_can_be_written(tmp_path, blocked, place):
    save_model(MODEL, tmp_path)
    for name in ("code/mlknn_mlflow/__pycache__", "cache")[:blocked]:
        (tmp_path / name).touch()  # a file in a folder's place stops even root
    module, *caches = subprocess.check_output(
        [sys.executable, "-c", WHERE_A_KERNEL_IS_CACHED],
        cwd=tmp_path,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""},
        text=True,
    ).split()
    assert Path(module).is_relative_to(tmp_path / place)
    assert caches == ([] if blocked == 2 else [str(Path(module).with_name("__pycache__"))])


def test_later_workers_import_the_installed_package_and_the_owners_code(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "owners_module.py").write_text("NAME = 'mine'")
    save_model(MODEL, tmp_path / "plain")
    save_model(MODEL, tmp_path / "own", code_paths=[tmp_path / "owners_module.py"])
    for name in ("plain", "own"):
        mlflow.pyfunc.load_model(str(tmp_path / name))
    # As joblib and multiprocessing do, hand the worker this process's path.
    worker = f"import sys; sys.path = {sys.path!r}; import mlknn_mlflow, owners_module\n"
    worker += "print(mlknn_mlflow.__file__, owners_module.NAME)"
    printed = subprocess.check_output([sys.executable, "-c", worker], text=True)
    assert printed.split() == [mlknn_mlflow.__file__, "mine"]
