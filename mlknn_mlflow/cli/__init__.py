"""The `mlknn` command. Heavy libraries are imported inside the commands, to keep --help quick."""

import gc
import logging
import os
import sys
import warnings

from mlknn_mlflow.cli.commands import app
from mlknn_mlflow.cli.exits import exit_now
from mlknn_mlflow.errors import InputError

_SWITCHES = {"allow-explain", "column-signature", "json", "no-register", "register"}
_MLFLOW_DEFAULTS = {
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # Half a minute of retries covers a restart; MLflow's own defaults wait for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def main() -> None:
    from mlknn_mlflow.cli import terminal

    # Otherwise the garbage collector takes a tenth of the time that the imports need.
    gc.set_threshold(100_000)
    terminal.tolerate_any_encoding()
    for name, value in _MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    # A search also tries poor configurations. Their scores show this, so warnings add nothing.
    warnings.filterwarnings("ignore", "lbfgs failed to converge|Liblinear failed to converge")
    # MLflow logs a database's error with a traceback, and then raises it.
    logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)
    try:
        try:
            app(_with_switches(sys.argv[1:]), prog_name="mlknn")
        except SystemExit:
            # A failed write could not be caught later, while Python exits.
            print(end="", flush=True)
            raise
    except BrokenPipeError:  # The reader has stopped, as in `mlknn ... | head`.
        exit_now(1)
    except InputError as error:
        exit_now(2, f"Error: {error}")
    except OSError as error:
        exit_now(
            2,
            f"Error: Cannot use {error.filename or 'the output'} ({error.strerror or error}).\n"
            "Check that it exists, may be written to, and has room.",
        )


def _with_switches(arguments: list[str]) -> list[str]:
    """Turn `--no_register true` into a switch, because `mlflow run` gives every option a value."""
    if arguments[:1] != ["--in"]:
        return arguments
    kept: list[str] = []
    for word in arguments:
        name = kept[-1].replace("_", "-").removeprefix("--") if kept else ""
        if name not in _SWITCHES or word.lower() not in ("true", "false"):
            kept.append(word)
        elif word.lower() == "false":
            kept[-1:] = ["--no-register"] if name == "register" else []
    return kept
