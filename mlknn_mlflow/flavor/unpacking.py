"""Unpack the archive of modules that lies beside this file. A model runs it on import."""

import hashlib
import os
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

# If the name ended in `.zip`, Numba would cache in the home folder, even a read-only one.
ARCHIVE = "modules.pyz"


def unpacked_modules() -> str:
    """Return a folder with the modules if possible, because Numba caches only for real files."""
    archive = Path(__file__).absolute().with_name(ARCHIVE)
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()[:16]
    with suppress(OSError):
        return _unpack(archive, archive.parent / "__pycache__" / digest)
    # RuntimeError is raised for a user who has no home folder.
    with suppress(OSError, RuntimeError):
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return _unpack(archive, cache / "mlknn-mlflow-code" / digest)
    return str(archive)


def _unpack(archive: Path, folder: Path) -> str:
    """Unpack the archive atomically, because a server's workers start at the same time."""
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
            zipfile.ZipFile(archive) as modules,
        ):
            modules.extractall(Path(scratch, "modules"))
            try:
                Path(scratch, "modules").rename(folder)
            except OSError:
                if not folder.is_dir():
                    raise
    return str(folder)
