"""The requirements from which MLflow builds an environment to serve a model in."""

import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from mlknn_mlflow.errors import InputError

type Requirements = Iterable[str] | str | os.PathLike[str] | None
"""A list of requirements, or the path of a requirements file."""
type CondaEnv = Mapping[str, Any] | str | os.PathLike[str] | None

_SERVING_PACKAGES = ("mlflow", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_UV_FILES = ("uv.lock", "pyproject.toml", ".python-version")


def pinned(package: str) -> str:
    """Pin the installed version. A build such as xgboost-cpu differs in name from its module."""
    try:
        return f"{package}=={version(package)}"
    except PackageNotFoundError:
        return f"{package}=={import_module(package).__version__}"


def environment_options(
    needed: Sequence[str], extra: Requirements, instead: Requirements, conda_env: CondaEnv
) -> dict[str, Any]:
    """Build the environment options of `mlflow.pyfunc.save_model`, which is slow to infer them."""
    if sum(option is not None for option in (extra, instead, conda_env)) > 1:
        raise InputError("Give only one of conda_env, pip_requirements and extra_pip_requirements.")
    if isinstance(conda_env, Mapping):
        return {"conda_env": dict(conda_env)}
    if conda_env is not None:
        return {"conda_env": _existing("conda_env", conda_env)}
    if instead is not None:
        return {"pip_requirements": _lines("pip_requirements", instead)}
    pinned_packages = [*map(pinned, _SERVING_PACKAGES), *needed]
    return {"pip_requirements": pinned_packages + _lines("extra_pip_requirements", extra)}


def remove_uv_project(folder: Path) -> None:
    """Remove the uv project that MLflow copies, which would override the model's requirements."""
    for name in _UV_FILES:
        (folder / name).unlink(missing_ok=True)


def _lines(option: str, requirements: Requirements) -> list[str]:
    if isinstance(requirements, str | os.PathLike):
        return [f"-r {_existing(option, requirements)}"]
    return list(requirements or ())


def _existing(option: str, path: str | os.PathLike[str]) -> str:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. As text, {option} is the path of a file.")
    return str(Path(path).absolute())
