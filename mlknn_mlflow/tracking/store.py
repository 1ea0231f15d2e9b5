"""Access the tracking store, which other processes may share and which may become unreachable."""

import errno
import hashlib
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from getpass import getuser
from pathlib import Path
from typing import Any

import mlflow
import requests
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_MAX_RETRIES
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import DBAPIError
from urllib3.exceptions import ProtocolError

from mlknn_mlflow.errors import ClusterError, InputError

_READ = ("PRAGMA schema_version",)
_WRITE_AND_UNDO = ("BEGIN IMMEDIATE", "PRAGMA user_version = 0", "ROLLBACK")
_BUSY_SECONDS = 20  # MLflow waits as long for another writer.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)
# A failed copy of a folder gives one long text, with a reason for each file.
_DISK_REASON = re.compile(rf'\[Errno ({"|".join(map(str, _DISK_ERRORS))})\] [^"\n]*')


def without_passwords(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*:)[^/\s]*@", r"\1***@", text)


def shown_tracking_uri() -> str:
    return without_passwords(mlflow.get_tracking_uri())


def active_run_id() -> str | None:
    run = mlflow.active_run()
    return run.info.run_id if run else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http:", "https:"))


def is_file_store() -> bool:
    uri = mlflow.get_tracking_uri()
    return uri.startswith("file:") or (":/" not in uri and not uri.startswith("databricks"))


def is_reachable() -> bool:
    uri = mlflow.get_tracking_uri()
    try:
        if is_server(uri):
            requests.get(f"{uri.rstrip('/')}/health", timeout=5)
    # The server answers. MLflow has its own certificate settings, so it may still connect.
    except requests.exceptions.SSLError:
        return True
    except requests.ConnectionError, requests.Timeout:
        return False
    return True


def _require_reachable() -> None:
    if not is_reachable():
        raise InputError(
            f"The MLflow server at {shown_tracking_uri()} does not answer. "
            "Start it, or correct MLFLOW_TRACKING_URI."
        )


def _try_sqlite(statements: tuple[str, ...], purpose: str) -> None:
    """Try the SQLite file directly, because MLflow retries for minutes if it cannot open it."""
    for uri in dict.fromkeys((mlflow.get_tracking_uri(), mlflow.get_registry_uri())):
        if not uri.startswith("sqlite:///"):
            continue
        options = {"poolclass": sqlalchemy.NullPool, "connect_args": {"timeout": _BUSY_SECONDS}}
        try:
            with sqlalchemy.create_engine(uri, **options).connect() as connection:
                for statement in statements:
                    connection.exec_driver_sql(statement)
        except DBAPIError as error:
            raise InputError(
                f"Cannot {purpose} the MLflow store {uri} ({error.orig}).\n"
                "Check its folder, permissions and free space, or set MLFLOW_TRACKING_URI."
            ) from None


def _make_sqlite_folder() -> None:
    """Create the database's folder. A failure is reported later, when the file is opened."""
    for uri in (mlflow.get_tracking_uri(), mlflow.get_registry_uri()):
        if uri.startswith("sqlite:///"):
            with suppress(OSError):
                Path(uri.removeprefix("sqlite:///")).parent.mkdir(parents=True, exist_ok=True)


def require_readable() -> None:
    _require_reachable()
    _try_sqlite(_READ, "read")


def repeat_if_disconnected[Result](
    request: Callable[..., Result], *arguments: Any, **options: Any
) -> Result:
    """Repeat a request whose connection broke. MLflow does not always do this itself."""
    try:
        return request(*arguments, **options)
    except MlflowException as error:
        if not any(
            isinstance(why, ProtocolError) for why in getattr(error.__context__, "args", ())
        ):
            raise
    time.sleep(1)  # A server that is shutting down may still accept a connection and then reset it.
    return request(*arguments, **options)


def one_at_a_time() -> FileLock:
    """Hold a lock that all searches on this machine share, for steps that have no transaction."""
    key = hashlib.sha256(f"{getuser()} {shown_tracking_uri()}".encode()).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"mlknn-{key}.lock"))


def connect() -> MlflowClient:
    _require_reachable()
    with one_at_a_time():  # The first client of a new database creates its tables.
        _make_sqlite_folder()
        _try_sqlite(_WRITE_AND_UNDO, "write to")
        try:
            return MlflowClient()
        except DBAPIError as error:
            raise InputError(
                f"Cannot set up the MLflow store {shown_tracking_uri()} ({error.orig}).\n"
                "Check that it has room. A new SQLite file may be half made: delete it."
            ) from None


@contextmanager
def without_retries() -> Iterator[None]:
    """Turn off MLflow's retries, for one last request to a server that is known to be gone."""
    before = MLFLOW_HTTP_REQUEST_MAX_RETRIES.get_raw()
    MLFLOW_HTTP_REQUEST_MAX_RETRIES.set(0)
    try:
        yield
    finally:
        MLFLOW_HTTP_REQUEST_MAX_RETRIES.unset()
        if before is not None:
            MLFLOW_HTTP_REQUEST_MAX_RETRIES.set(before)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report errors of the store or the disk, such as an unknown model, without a traceback."""
    try:
        yield
    except ClusterError:
        raise
    except (MlflowException, DBAPIError, OSError) as error:
        raise InputError(without_passwords(_explanation(error))) from None


@contextmanager
def reading_models(*uris: str) -> Iterator[None]:
    with plain_errors():
        if any(uri.startswith(("models:", "runs:")) for uri in uris):
            require_readable()
        yield


def download_model(uri: str, folder: str) -> str:
    with reading_models(uri):
        return mlflow.artifacts.download_artifacts(uri, dst_path=folder)


def _explanation(error: BaseException) -> str:
    if not is_reachable():
        return f"MLflow failed: The server at {shown_tracking_uri()} has stopped answering."
    for cause in (error, error.__cause__):
        if isinstance(cause, DBAPIError):
            return (
                f"The MLflow store {shown_tracking_uri()} failed ({cause.orig}).\n"
                "Check that it may be written to and has room."
            )
    disk_reason = _DISK_REASON.search(str(error))
    if disk_reason or isinstance(error, OSError):
        return (
            f"Cannot read or write a file: {disk_reason[0] if disk_reason else error}\n"
            "Check the permissions and free space of MLflow's artifact folder and of TMPDIR."
        )
    return f"MLflow failed: {error}"
