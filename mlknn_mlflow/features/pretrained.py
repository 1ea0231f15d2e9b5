"""Find a pretrained encoder's files by name, identify them by digest, and store them in a model."""

import atexit
import hashlib
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mlknn_mlflow.errors import InputError, MissingExtraError
from mlknn_mlflow.schema import Column, Schema

PICTURE_ENCODER = "facebook/dinov2-small"
# Only these files are used, so that no pickle and no code is ever loaded.
_ENDINGS = ".json", ".txt", ".model", ".safetensors"
_OTHER_RUNTIMES = "onnx", "openvino", "coreml"
_folders: dict[str, Path] = {}
"""For each digest, the folder in which this process has the files."""


class Weights(NamedTuple):
    name: str
    """The encoder's name on a model hub, or the path of a folder."""
    digest: str

    @classmethod
    def named(cls, name: str) -> Weights:
        _require_libraries()
        folder = Path(name).expanduser()
        if name.startswith((".", "/", "~")) and not folder.is_dir():
            raise InputError(f"There is no folder {name}. Give an encoder's folder, or its name.")
        folder = folder.absolute() if folder.is_dir() else _download(name)
        if not any(file.suffix == ".safetensors" for file in _files_in(folder)):
            raise InputError(
                f"The encoder {name} has no weights in safetensors, and a pickle could run any "
                "code.\nSave it again with `save_pretrained`, or choose another."
            )
        digest = _digest(folder)
        _folders.setdefault(digest, folder)
        return cls(name, digest)

    @classmethod
    def of(cls, column: Column) -> Weights | None:
        return cls(*column.encoder) if column.encoder else None

    @property
    def folder(self) -> Path:
        _require_libraries()
        if self.digest not in _folders and Weights.named(self.name) != self:
            raise InputError(f"The encoder {self.name} has changed since this model was fitted.")
        return _folders[self.digest]

    @property
    def reads_pictures(self) -> bool:
        return (self.folder / "preprocessor_config.json").exists()

    def requirements(self) -> list[str]:
        library = "pillow" if self.reads_pictures else "sentence-transformers"
        # A local suffix, as in 2.13.0+cpu, cannot be installed from a package index.
        return [
            f"{name}=={version(name).partition('+')[0]}"
            for name in ("torch", "transformers", library)
        ]

    def store(self, parent: Path) -> None:
        _copy(self.folder, parent / self.digest)

    def restore(self, parent: Path) -> None:
        """Copy the files out of a model's folder, which may be deleted before they are read."""
        stored = parent / Path(self.digest).name
        if _digest(stored) != self.digest:
            raise ValueError("the encoder's files differ from those that were saved")
        if self.digest not in _folders:
            private_copy = Path(tempfile.mkdtemp(prefix="mlknn-encoder-"))
            atexit.register(shutil.rmtree, private_copy, ignore_errors=True)
            _copy(stored, private_copy)
            _folders[self.digest] = private_copy


def weights_in(schema: Schema) -> set[Weights]:
    return {weights for column in schema.features if (weights := Weights.of(column))}


def with_encoders(schema: Schema, names: Iterable[str] = ()) -> Schema:
    """Assign each encoder to the columns of its kind. Pictures without one get the default."""
    kinds, chosen = {column.kind for column in schema.features}, dict[str, Weights]()
    for weights in map(Weights.named, names):
        kind = "image" if weights.reads_pictures else "text"
        if kind not in kinds:
            raise InputError(
                f"The encoder {weights.name} needs a column of the kind {kind}, and there is none."
                f"\nName one with --kinds COLUMN={kind}, or leave out --encoder."
            )
        if chosen.setdefault(kind, weights) != weights:
            raise InputError(f"Give one encoder for the kind {kind}, not two.")
    if "image" not in chosen and any(
        column.kind == "image" and not column.encoder for column in schema.features
    ):
        chosen["image"] = Weights.named(PICTURE_ENCODER)
    if not chosen:
        return schema
    features = (
        replace(column, encoder=tuple(chosen[column.kind])) if column.kind in chosen else column
        for column in schema.features
    )
    return replace(schema, features=tuple(features))


def _require_libraries() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise MissingExtraError(
            "Pictures and --encoder need the extra `encoders`. In a clone of this project, run: "
            'pip install -e ".[encoders]"\n'
            "To use a column of file names only as the rows' ids, give --kinds COLUMN=id."
        )


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    wanted, others = [f"*{end}" for end in _ENDINGS], [f"{each}/*" for each in _OTHER_RUNTIMES]
    try:
        return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=others))
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"The encoder {name} is not a folder, and cannot be downloaded ({reason})\n"
            "Check its name and the network, or give --encoder a folder that holds it."
        ) from None


def _files_in(folder: Path) -> list[Path]:
    files = (file.relative_to(folder) for file in folder.rglob("*") if file.suffix in _ENDINGS)
    skipped = ".", "checkpoint-", *_OTHER_RUNTIMES
    return sorted(
        (file for file in files if not file.parts[0].startswith(skipped)), key=Path.as_posix
    )


def _digest(folder: Path) -> str:
    whole = hashlib.sha256()
    for name in _files_in(folder):
        with (folder / name).open("rb") as file:
            whole.update(name.as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]


def _copy(source: Path, target: Path) -> None:
    for name in _files_in(source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
