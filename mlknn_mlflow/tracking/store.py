"""The tracking store that MLflow is set to."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import mlflow
from mlflow.exceptions import MlflowException

from mlknn_mlflow.errors import InputError


def without_passwords(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*:)[^/\s]*@", r"\1***@", text)


def shown_tracking_uri() -> str:
    return without_passwords(mlflow.get_tracking_uri())


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report what the store refuses, such as an unknown model, without a traceback."""
    try:
        yield
    except MlflowException as error:
        raise InputError(f"MLflow says: {without_passwords(error.message)}") from error
