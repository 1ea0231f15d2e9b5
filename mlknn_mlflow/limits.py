"""Size limits, beyond which data is refused before it is loaded."""

import re
from collections.abc import Iterator
from pathlib import Path

from mlknn_mlflow.errors import InputError

MAX_COLUMNS = 5_000_000
MAX_LABELS = 100_000
# While it is read, a text file is in memory as bytes, as text, as cells and as numbers.
_MEMORY_PER_FILE_BYTE = 4
_PROCESS_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_bytes() -> int:
    """Return the machine's memory, or the container's limit if that is lower."""
    import psutil  # psutil is not installed where a model is served.

    return min([psutil.virtual_memory().total, *_container_limits()])


def _container_limits() -> Iterator[int]:
    """Read the memory limits of this process's control group and of the groups above it."""
    for controllers, group in re.findall(
        r"^\d+:([^:]*):/(.*)", _text(_PROCESS_GROUPS), re.MULTILINE
    ):
        if not controllers:  # Version 2 of control groups lists no controllers.
            top, name = _GROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            top, name = _GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        limits = (_text(top / folder / name) for folder in (Path(group), *Path(group).parents))
        yield from map(int, filter(str.isdecimal, limits))


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def max_file_bytes() -> int:
    return memory_bytes() // _MEMORY_PER_FILE_BYTE


def require_file_size(n_bytes: int) -> None:
    if n_bytes > max_file_bytes():
        raise InputError(
            f"The data is larger than {max_file_bytes() / 1e9:.1f} GB, a quarter of the memory.\n"
            "Use a sample of the rows, or a larger machine."
        )


def require_memory(rows: int, columns: int, cell_bytes: int, what: str) -> None:
    """Refuse a dense block if there is no memory left for the copy that a split makes."""
    needed = 2 * rows * columns * cell_bytes
    if needed > memory_bytes():
        raise InputError(
            f"{rows:,} rows × {columns:,} {what} need {needed / 1e9:,.1f} GB, and this machine has "
            f"{memory_bytes() / 1e9:.1f} GB.\nUse fewer rows or {what}."
        )


def require_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}. Use fewer.")
