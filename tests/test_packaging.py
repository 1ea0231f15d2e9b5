import subprocess
import sys
import tomllib

import yaml

from mlknn_mlflow import MLkNNClassifier, save_model
from tests.support import PROJECT


def test_conda_yaml_lists_the_dependencies_of_pyproject():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    conda = yaml.safe_load((PROJECT / "conda.yaml").read_text())["dependencies"]
    assert conda[-1]["pip"] == project["dependencies"]
    assert conda[0] == "python" + project["requires-python"].removeprefix(">")


def imported_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.split())


def test_the_command_starts_without_the_heavy_libraries():
    assert not imported_after("import mlknn_mlflow.cli") & {"numpy", "mlflow", "optuna"}


def test_a_served_model_imports_nothing_for_tuning_or_reading_files(tmp_path):
    save_model(MLkNNClassifier(k=1).fit([[0], [1]], [[0, 1], [1, 0]]), tmp_path)
    code = f"from mlknn_mlflow.flavor import _load_pyfunc; _load_pyfunc({str(tmp_path / 'data')!r})"
    assert not imported_after(code) & {"optuna", "pooch", "arff", "typer", "mlknn_mlflow.data"}
