"""Sizes past which data is refused before it is loaded."""

from mlknn_mlflow.errors import InputError

MAX_COLUMNS = 5_000_000
MAX_LABELS = 100_000
# A text file is held as bytes, as text, as cells and as numbers.
_MEMORY_PER_FILE_BYTE = 4


def memory_bytes() -> int:
    import psutil  # absent where a model is served

    return psutil.virtual_memory().total


def max_file_bytes() -> int:
    return memory_bytes() // _MEMORY_PER_FILE_BYTE


def require_file_size(n_bytes: int) -> None:
    if n_bytes > max_file_bytes():
        raise InputError(
            f"The data is larger than {max_file_bytes() / 1e9:.1f} GB, a quarter of the memory.\n"
            "Use a sample of the rows, or a larger machine."
        )


def require_memory(rows: int, columns: int, cell_bytes: int, what: str) -> None:
    """Refuse a dense block that leaves no room for the copy that splitting makes."""
    needed = 2 * rows * columns * cell_bytes
    if needed > memory_bytes():
        raise InputError(
            f"{rows:,} rows × {columns:,} {what} need {needed / 1e9:,.1f} GB, and this machine has "
            f"{memory_bytes() / 1e9:.1f} GB.\nUse fewer rows or {what}."
        )


def require_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}. Use fewer.")
