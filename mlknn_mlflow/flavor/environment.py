"""The files from which MLflow builds an environment to serve a model in."""

import platform
import shutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import yaml

_SERVING_PACKAGES = ("mlflow", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_PACKAGE = Path(__file__).parent.parent


def pinned(package: str) -> str:
    return f"{package}=={version(package)}"


def write_environment(folder: Path, further_requirements: Sequence[str]) -> dict[str, str]:
    """Return the files' names, for `add_to_model`."""
    requirements = [*map(pinned, _SERVING_PACKAGES), *further_requirements]
    python = platform.python_version()
    files = {
        "requirements.txt": "\n".join(requirements) + "\n",
        "python_env.yaml": yaml.safe_dump(
            {
                "python": python,
                "build_dependencies": ["pip"],
                "dependencies": ["-r requirements.txt"],
            }
        ),
        "conda.yaml": yaml.safe_dump(
            {
                "name": "mlknn-model",
                "channels": ["conda-forge"],
                "dependencies": [f"python={python}", "pip", {"pip": requirements}],
            }
        ),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    # This package is on no index: by name, pip would find nothing, or a stranger's code.
    shutil.copytree(
        _PACKAGE, folder / "code" / _PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__")
    )
    return {"conda_env": "conda.yaml", "python_env": "python_env.yaml", "code": "code"}
