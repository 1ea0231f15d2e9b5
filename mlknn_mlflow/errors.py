"""The errors that users can correct themselves."""

from collections.abc import Collection
from importlib import import_module
from typing import Any

RESUME_NOTE = "The finished trials are kept. To continue, resume run "
"""This text and the run's id are added as a note to an unexpected error that stops a search."""


class InputError(ValueError):
    """The data or the settings are not valid.

    The message says what is wrong, where, and how to correct it. The command line turns this error
    into exit status 2, and the endpoint into HTTP 400.
    """

    @property
    def for_logs(self) -> str:
        """The message as one line for MLflow. `CellError` also leaves out the cell's value."""
        return " ".join(str(self).splitlines())


class CellError(InputError):
    """A cell that cannot be read. The message quotes it."""

    column = ""

    @property
    def for_logs(self) -> str:
        subject = f"Column {self.column!r}" if self.column else "A column"
        return f"{subject} has cells that cannot be read as in training."


class MissingExtraError(InputError, ImportError):
    """An optional library is not installed."""


class ClusterError(ConnectionError):
    """A Dask cluster failed during a search, which can be resumed."""


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"There is no {name} {value!r}. Choose one of: {', '.join(choices)}.")


def import_extra(module: str, purpose: str, package: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise MissingExtraError(f"{purpose} needs {module}: pip install {package}") from None
