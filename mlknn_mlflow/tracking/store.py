"""The tracking store that MLflow is set to, which others may share and which may go away."""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from getpass import getuser
from pathlib import Path
from typing import Any, TypeVar

import mlflow
import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from urllib3.exceptions import ProtocolError

from mlknn_mlflow.errors import InputError

Result = TypeVar("Result")


def without_passwords(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*:)[^/\s]*@", r"\1***@", text)


def shown_tracking_uri() -> str:
    return without_passwords(mlflow.get_tracking_uri())


def active_run_id() -> str | None:
    run = mlflow.active_run()
    return run.info.run_id if run else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http:", "https:"))


def is_reachable() -> bool:
    uri = mlflow.get_tracking_uri()
    try:
        if is_server(uri):
            requests.get(f"{uri.rstrip('/')}/health", timeout=5)
    except requests.exceptions.SSLError:  # someone is there; MLflow has its own certificates
        return True
    except (requests.ConnectionError, requests.Timeout):
        return False
    return True


def require_reachable() -> None:
    if not is_reachable():
        raise InputError(
            f"The MLflow server at {shown_tracking_uri()} does not answer. "
            "Start it, or correct MLFLOW_TRACKING_URI."
        )


def insist(request: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Repeat a request whose connection broke, which MLflow does not always do itself."""
    try:
        return request(*arguments, **options)
    except MlflowException as error:
        if not any(
            isinstance(why, ProtocolError) for why in getattr(error.__context__, "args", ())
        ):
            raise
    time.sleep(1)  # a dying server may still accept a connection, only to reset it too
    return request(*arguments, **options)


def one_at_a_time() -> FileLock:
    """Keeps this machine's searches out of each other's way where MLflow has no transaction."""
    key = hashlib.sha256(f"{getuser()} {shown_tracking_uri()}".encode()).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"mlknn-{key}.lock"))


def connect() -> MlflowClient:
    require_reachable()
    with one_at_a_time():  # the first client of a new database creates its tables
        return MlflowClient()


@contextmanager
def limited_patience(retries: int | None = None) -> Iterator[None]:
    """Retry for half a minute, which covers a restart; MLflow's defaults wait for minutes.

    The user's own MLFLOW_HTTP_REQUEST_* settings hold, unless `retries` is given.
    """
    ours = {"MAX_RETRIES": "5", "BACKOFF_FACTOR": "1", "TIMEOUT": "20"}
    ours = {f"MLFLOW_HTTP_REQUEST_{name}": value for name, value in ours.items()}
    theirs = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours | theirs)
    if retries is not None:
        os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = str(retries)
    try:
        yield
    finally:
        for name in ours:
            os.environ.pop(name, None)
        os.environ.update(theirs)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report what the store refuses, such as an unknown model, without a traceback."""
    try:
        yield
    except MlflowException as error:
        message = without_passwords(error.message)
        if not is_reachable():
            message = f"The server at {shown_tracking_uri()} has stopped answering."
        plain = InputError(f"MLflow failed: {message}")
        for note in getattr(error, "__notes__", ()):
            plain.add_note(note)
        raise plain from None
