"""Load the model that a command names, while the command does its other work."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def loading(model_uri: str) -> Iterator[Callable[[], Any]]:
    """Start to load a model, and yield a function that waits for it.

    Importing MLflow and asking its store take as long as the rest of a command, so a second process
    does both.
    """
    if Path(model_uri).is_dir():
        yield lambda: _read(lambda: model_uri, model_uri)
        return
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as other:
        download = other.submit(_download, model_uri, scratch)
        yield lambda: _read(download.result, model_uri)


def _read(folder: Callable[[], str], model_uri: str) -> Any:
    from mlknn_mlflow.flavor.storage import read_folder

    _warm_up()
    return read_folder(Path(folder()), model_uri)


def _warm_up() -> None:
    """Call one kernel, because Numba needs time to set itself up at the first call."""
    import numpy as np

    from mlknn_mlflow.features.magnitudes import saturate

    saturate(np.ones((1, 1)))


def _download(model_uri: str, folder: str) -> str:
    from mlknn_mlflow.tracking.store import download_model

    return download_model(model_uri, folder)
