"""The copy of this package that a model carries in `code/`.

The package is not on a package index, so pip would find nothing under its name, or someone else's
code. Each file of a model is a separate upload, so the modules are stored as one archive, which
`unpacking` opens on import.
"""

import shutil
import sys
import zipfile
from pathlib import Path

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor import unpacking

CODE = "code"
_PACKAGE = Path(__file__).parent.parent
_NAME = "mlknn_mlflow"
_OPENING = f"""

from {_NAME}.unpacking import unpacked_modules

__path__ = [unpacked_modules()]
"""


def ship_package(model_folder: Path) -> None:
    target = model_folder / CODE / _NAME
    if target.exists():
        raise InputError(f"Leave {_NAME} out of code_paths: every model carries it already.")
    target.mkdir(parents=True)
    start = (_PACKAGE / "__init__.py").read_text(encoding="utf-8")
    (target / "__init__.py").write_text(start + _OPENING, encoding="utf-8")
    shutil.copyfile(unpacking.__file__, target / "unpacking.py")
    with zipfile.ZipFile(target / unpacking.ARCHIVE, "w") as archive:
        for path in sorted(_PACKAGE.rglob("*")):
            name = path.relative_to(_PACKAGE)
            if path.is_file() and "__pycache__" not in name.parts:
                # Without timestamps, equal code gives an equal archive.
                entry = zipfile.ZipInfo(name.as_posix())
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


def withdraw_unused_copy(model_folder: Path) -> None:
    """Move the model's `code/` off the front of `sys.path`, which worker processes inherit."""
    code = (model_folder / CODE).resolve()
    if Path(str(sys.modules[_NAME].__file__)).resolve().is_relative_to(code):
        return
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != code]
    if code.is_dir() and any(path.name != _NAME for path in code.iterdir()):
        sys.path.append(str(code))  # The folder also holds the `code_paths` of the model's owner.
