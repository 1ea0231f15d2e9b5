"""Keeps the warnings of hundreds of small fits off the terminal."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock = threading.Lock()
_silence = ExitStack()
_inside = 0


@contextmanager
def quietly() -> Iterator[None]:
    """Warning filters belong to the process: the first thread in sets them, the last restores.

    Warnings are recorded rather than ignored, since scikit-learn resets the filters as it works.
    """
    global _inside
    with _lock:
        if not _inside:
            _silence.enter_context(warnings.catch_warnings(record=True))
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _silence.close()
