"""How a command ends when it is stopped or fails."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from mlknn_mlflow.errors import RESUME_NOTE, ClusterError, InputError


@contextmanager
def resumable(start: list[str] | None, scheduler: str | None) -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, and tell the user how to resume a search that was stopped."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        yield
    except (KeyboardInterrupt, InputError, ClusterError) as error:
        stopped = isinstance(error, KeyboardInterrupt)
        lines = ["Stopped." if stopped else f"Error: {error}"]
        if start and (run_id := _run_to_resume(error)):
            command = f"{shlex.join(start)} --resume {run_id}"
            command += f" --scheduler {shlex.quote(scheduler)}" if scheduler else ""
            lines += ["The finished trials are kept. To continue, run:", f"  {command}"]
        exit_now(130 if stopped else 2, *lines)


def _run_to_resume(error: BaseException | None) -> str | None:
    """Return the id of the run to resume, from the notes of this error or of its causes.

    The note may be on an earlier error, because a full disk also makes ending the run fail.
    """
    if error is None:
        return None
    for note in getattr(error, "__notes__", ()):
        if note.startswith(RESUME_NOTE):
            return note.removeprefix(RESUME_NOTE)
    return _run_to_resume(error.__context__)


def exit_now(status: int, *lines: str) -> NoReturn:
    """End the process at once.

    A normal exit would wait for the threads of an abandoned trial, and repeat a failed write.
    """
    with suppress(OSError):
        for line in lines:
            print(line, file=sys.stderr, flush=True)
    os._exit(status)
