"""Read MATLAB and NumPy files, and find the features and the labels among their named arrays."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow import limits
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.readers.memory import table_from_memory, with_labels
from mlknn_mlflow.schema.table import Table
from mlknn_mlflow.wording import counted, listed

# The short forms occur in names such as Xtr, Xte and Xt.
_SPLITS = {
    "train": r"train(ing)?|(?<=^[xy])_?trn?$",
    "validation": r"(?<![a-w])(valid(ation)?|val|dev)(?![a-w])",
    "test": r"test(ing)?|(?<=^[xy])_?(te|ts|tst|t)$",
}
_FEATURES = r"xs?|data|fea|(feat(ure)?|input|instance|sample|attribute|embedding)s?(matrix)?"
_LABELS = r"ys?|gnd|class(es)?|(label|target|tag|output)s?(matrix)?"
_FEATURE_NAMES = r"(x|feat(ure)?|attr(ibute)?|col(umn)?|var(iable)?)s?(names?)?|vocab(ulary)?"
_LABEL_NAMES = r"(y|label|target|tag|class(es)?|categor(y|ies))s?(names?)?"
_BOOKKEEPING = r".*(idx|index|indices|fold|mask|split|group|weight)s?|ids?"
_NAME_THEM = "Save the features as X, rows × features, and the labels as Y, with as many rows."

Arrays = dict[str, Any]
"""Dense arrays and CSR matrices, by their names in the file."""
_SPARSE_FIELDS = ("data", "indices", "indptr", "shape", "format", "row", "col", "offsets")


@dataclass(frozen=True)
class _Part:
    """The names of the arrays that describe the same rows."""

    features: str
    labels: str | None = None


def read_mat(content: bytes) -> Table:
    return _table(mat_arrays(content))


def read_npz(content: bytes) -> Table:
    return _table(npz_arrays(content))


def _table(arrays: Arrays) -> Table:
    parts = [_find_part(group, arrays) for group in _split_groups(arrays)]
    if len({part.labels is None for part in parts}) > 1:
        bare = next(part.features for part in parts if part.labels is None)
        raise _refusal(f"There are no labels for {bare}", arrays, "Save it in a file of its own.")
    turn_features, turn_labels = _orientation(parts, arrays)
    blocks = {part.features: _by_row(arrays[part.features], turn_features) for part in parts}
    X = _stacked(blocks, arrays)
    label_blocks = {
        part.labels: _label_block(part.labels, arrays[part.labels], turn_labels)
        for part in parts
        if part.labels
    }
    unused = {name: array for name, array in arrays.items() if name not in blocks | label_blocks}
    labels = _named_labels(_stacked(label_blocks, arrays), unused) if label_blocks else None
    table = _named_features(X, labels, unused)
    notes = [f"The features are read from {_sources(blocks, turn_features)}."]
    if labels is not None:
        table = with_labels(table, labels)
        notes[0] += f" The labels are read from {_sources(label_blocks, turn_labels)}."
    if len(parts) > 1:
        counts = [f"{counted(block.shape[0], 'row')} of {name}" for name, block in blocks.items()]
        notes.append(
            f"The file's own split is not kept: {', then '.join(counts)} are read as one table. "
            "To keep it, save the test rows in a file of their own, and give that as --test."
        )
    if unused:
        notes.append(f"Not read: {_shapes(unused)}.")
    return replace(table, notes=tuple(notes))


def _split_of(name: str) -> str:
    return next((split for split, word in _SPLITS.items() if re.search(word, name.lower())), "")


def _called(pattern: str, arrays: Arrays) -> list[str]:
    """Return the arrays whose name matches, whatever its letter case, split or struct is."""
    any_split = "|".join(_SPLITS.values())
    stems = {name: re.sub(any_split, "", name.lower().rpartition(".")[2]) for name in arrays}
    return [name for name in arrays if re.fullmatch(pattern, re.sub(r"[\W_]", "", stems[name]))]


def _split_groups(arrays: Arrays) -> list[Arrays]:
    """Group the arrays that may hold rows by their split, with the training rows first."""
    groups: dict[str, Arrays] = {split: {} for split in ("", *_SPLITS)}
    bookkeeping = _called(_BOOKKEEPING, arrays)
    for name, array in arrays.items():
        if name not in bookkeeping and array.ndim in (1, 2) and min(array.shape) > 0:
            groups[_split_of(name)][name] = array
    groups = {split: group for split, group in groups.items() if _feature_candidates(group)}
    if "" in groups and "train" in groups:
        if _called(_FEATURES, groups[""]):
            raise _refusal("There is a whole set beside its parts", arrays, "Save only one.")
        del groups[""]
    return list(groups.values()) or [{}]


def _feature_candidates(group: Arrays) -> list[str]:
    named = [
        name
        for name in _called(_FEATURES, group)
        if _is_numeric(group[name]) or _is_text(group[name])
    ]
    # Text with the name `features` may hold the names of the features.
    if named := [name for name in named if _is_numeric(group[name])] or named:
        return named
    labels = _called(_LABELS, group)
    return [
        name
        for name, array in group.items()
        if _is_numeric(array) and not _is_vector(array) and name not in labels
    ]


def _find_part(group: Arrays, arrays: Arrays) -> _Part:
    features = _feature_candidates(group)
    named = [name for name in _called(_LABELS, group) if not _is_name_list(group[name])]
    labels = named or [name for name, array in group.items() if _looks_like_labels(array)]
    readings = [
        _Part(x, y) for x in features for y in labels if x != y and _layouts(group[x], group[y])
    ]
    if not readings and not named and len(features) == 1 and set(labels) <= set(features):
        return _Part(features[0])
    if len(readings) > 1:
        raise _refusal("It is not clear which arrays are the features and the labels", arrays)
    if not readings:
        raise _refusal("No two arrays fit as features and labels", arrays)
    return readings[0]


def _is_numeric(array: Any) -> bool:
    return array.dtype.kind in "biuf"


def _is_text(array: Any) -> bool:
    return array.dtype.kind == "U"


def _is_vector(array: Any) -> bool:
    return array.ndim == 1 or (array.ndim == 2 and 1 in array.shape)


def _is_name_list(array: Any) -> bool:
    return _is_text(array) and _is_vector(array) and len(np.unique(array)) == array.size


def _looks_like_labels(array: Any) -> bool:
    """Tell whether an array is a matrix of 0/1 or ±1, or a vector of classes that repeat."""
    if not (_is_numeric(array) or _is_text(array)):
        return False
    values = np.unique(array.data if sparse.issparse(array) else array)
    if _is_vector(array):
        whole = _is_text(array) or bool((values == np.round(values.astype(float))).all())
        return whole and 1 < len(values) <= max(array.shape) / 2
    return len(values) <= 2 and any(set(values) <= {absent, 1} for absent in (0, -1))


def _by_row(array: Any, turn: bool) -> Any:
    array = array[:, None] if array.ndim == 1 else array
    return array.T if turn else array


def _layouts(X: Any, Y: Any) -> set[tuple[bool, bool]]:
    """List the ways to transpose the features and the labels so that their rows match."""
    layouts: set[tuple[bool, bool]] = set()
    for turn_features in (False, True):
        for turn_labels in (False, True):
            rows, width = _by_row(Y, turn_labels).shape
            # Otherwise 120 × 5 features and 100 × 5 labels would be read as five rows.
            plausible = not turn_features or rows > width
            if rows == _by_row(X, turn_features).shape[0] and plausible:
                layouts.add((turn_features, turn_labels))
    return layouts if _is_numeric(Y) or _is_text(Y) else set()


def _orientation(parts: list[_Part], arrays: Arrays) -> tuple[bool, bool]:
    each = [_layouts(arrays[part.features], arrays[part.labels]) for part in parts if part.labels]
    shared = set.intersection(*each) if each else {(False, False)}
    layouts = [layout for layout in shared if not layout[0]] or list(shared)
    if len(layouts) != 1:
        raise _refusal(
            "It is not clear whether the labels are rows × labels or labels × rows",
            arrays,
            "Save the table as CSV or Parquet, with one column for each label.",
        )
    return layouts[0]


def _label_block(name: str, array: Any, turn: bool) -> np.ndarray:
    """Convert a label array to one column of classes, or to several 0/1 columns."""
    Y = _by_row(array, turn)
    if sparse.issparse(Y):
        limits.require_memory(Y.shape[0], Y.shape[1], Y.dtype.itemsize, "labels")
        Y = Y.toarray()
    if Y.shape[1] == 1:
        return Y
    # Beside -1, a 0 often means that the label is unknown.
    wrong = ~np.isin(Y, (-1, 1) if (Y == -1).any() else (0, 1))
    if wrong.any():
        row, label = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(
            f"The array {name!r} has {Y[row, label]} for row {row + 1}, label {label + 1}.\n"
            "Give the labels either as 0 and 1 or as -1 and 1."
        )
    return (Y == 1).astype(np.int8)


def _stacked(blocks: Arrays, arrays: Arrays) -> Any:
    matrices = list(blocks.values())
    if len({matrix.shape[1] for matrix in matrices}) > 1:
        raise _refusal(
            f"{' and '.join(blocks)} differ in width",
            arrays,
            "Give them the same number of columns.",
        )
    if len(matrices) == 1:
        return matrices[0]
    return sparse.vstack(matrices) if any(map(sparse.issparse, matrices)) else np.vstack(matrices)


def _name_list(pattern: str, unused: Arrays, count: int | None = None) -> str | None:
    lists = [name for name in _called(pattern, unused) if _is_name_list(unused[name])]
    return next((name for name in lists if count in (None, unused[name].size)), None)


def _named_labels(Y: np.ndarray, unused: Arrays) -> pd.DataFrame:
    """Name the labels from an array of names, which is then removed from `unused`."""
    if Y.shape[1] > 1:
        key = _name_list(_LABEL_NAMES, unused, Y.shape[1])
        return pd.DataFrame(Y, columns=unused.pop(key).ravel() if key else None)
    classes = pd.Series(Y[:, 0], name="labels")
    if key := _name_list(_LABEL_NAMES, unused):
        # MATLAB counts from 1, and only the codes show whether this file does so too.
        namings = [dict(enumerate(unused[key].ravel().tolist(), first)) for first in (0, 1)]
        fitting = [naming for naming in namings if set(classes.dropna()) <= set(naming)]
        if len(fitting) == 1:
            classes = classes.map(fitting[0])
            del unused[key]
    return classes.to_frame()


def _named_features(X: Any, labels: pd.DataFrame | None, unused: Arrays) -> Table:
    """Name the features from an array of names, which is then removed from `unused`."""
    key = _name_list(_FEATURE_NAMES, unused, X.shape[1])
    # A feature would be replaced by a label of the same name.
    if key is None or (labels is not None and set(map(str, labels)) & set(unused[key].flat)):
        return table_from_memory(X)
    names = unused.pop(key).ravel().tolist()
    if sparse.issparse(X):
        return replace(table_from_memory(X), names=names, named=True)
    return table_from_memory(pd.DataFrame(X, columns=names))


def _sources(blocks: Arrays, turned: bool) -> str:
    is_matrix = next(iter(blocks.values())).shape[1] > 1
    return " and ".join(blocks) + (", transposed" if turned and is_matrix else "")


def _shapes(arrays: Arrays) -> str:
    described = []
    for name, array in arrays.items():
        shape = " × ".join(map(str, array.shape)) or "1"
        kind = "" if _is_numeric(array) else ", text" if _is_text(array) else ", not numbers"
        described.append(f"{name} ({shape}{kind})")
    return listed(described, 20)


def _refusal(problem: str, arrays: Arrays, remedy: str = _NAME_THEM) -> InputError:
    return InputError(f"{problem}. The file holds {_shapes(arrays) or 'no arrays'}.\n{remedy}")


def mat_arrays(content: bytes) -> Arrays:
    from scipy.io import loadmat

    if content.startswith((b"MATLAB 7.3", b"\x89HDF")):
        raise InputError(
            "This is a MATLAB 7.3 (HDF5) file, which cannot be read.\n"
            "Save it again with save('data.mat', 'X', 'Y', '-v7')."
        )
    try:
        variables = loadmat(BytesIO(content), spmatrix=False)
    except Exception as error:  # SciPy can raise any kind of error for a damaged file.
        raise InputError(
            f"Cannot read it as a MATLAB file ({error}).\n"
            "Save it again with save('data.mat', 'X', 'Y', '-v7')."
        ) from None
    return dict(_matlab_arrays(variables))


def npz_arrays(content: bytes) -> Arrays:
    try:
        if not content.startswith(b"PK"):  # NumPy would treat other content as a pickle.
            raise ValueError("it is not a zip archive")
        with np.load(BytesIO(content), allow_pickle=False) as archive:
            limits.require_file_size(sum(entry.file_size for entry in archive.zip.infolist()))
            arrays = {name: _numpy_array(archive, name) for name in archive.files}
        arrays = _with_sparse_joined(arrays, content)
    except InputError:
        raise
    # zipfile, zlib, NumPy and SciPy each raise their own kinds of error.
    except Exception as error:
        raise InputError(
            f"Cannot read it as a NumPy archive ({error}).\n"
            "Save it again with numpy.savez('data.npz', X=X, Y=Y)."
        ) from None
    return arrays


def _matlab_arrays(variables: Arrays, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Collect the arrays of a MATLAB file. A field of a struct gets a name such as data.X."""
    for name, value in variables.items():
        if name.startswith("__"):
            continue
        if sparse.issparse(value):
            yield prefix + name, sparse.csr_matrix(value)
        elif type(value) is not np.ndarray:  # This is a MATLAB object, such as a table.
            yield prefix + name, np.array(None)
        elif value.dtype.names and value.size == 1:
            fields = dict(zip(value.dtype.names, value.item(), strict=True))
            yield from _matlab_arrays(fields, f"{prefix}{name}.")
        elif value.dtype == object and all(map(_is_one_text, value.flat)):
            texts = np.array(["".join(cell.flat) for cell in value.flat], dtype=str)
            yield prefix + name, _plain(texts.reshape(value.shape))
        else:
            yield prefix + name, _plain(value)


def _is_one_text(cell: Any) -> bool:
    return isinstance(cell, np.ndarray) and cell.dtype.kind == "U" and cell.size <= 1


def _numpy_array(archive: Any, name: str) -> np.ndarray:
    try:
        return _plain(np.asarray(archive[name]))
    except ValueError as error:
        raise InputError(
            f"The array {name!r} holds Python objects, whose loading could run code, or is damaged "
            f"({error}).\nSave it with .astype(float) or .astype(str), or with .toarray() if it is "
            "sparse."
        ) from None


def _plain(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8")
    if array.dtype.kind == "U":  # MATLAB pads the rows of a char matrix with spaces.
        return np.asarray(np.strings.strip(array))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _with_sparse_joined(arrays: Arrays, content: bytes) -> Arrays:
    """Rebuild sparse matrices from the fields of `save_npz`, or from arrays such as X_indptr."""
    matrices = {}
    if {"format", "shape", "data"} <= set(arrays):
        matrices[""] = sparse.load_npz(BytesIO(content))
    for prefix in {name.removesuffix("indptr") for name in arrays if name.endswith("indptr")}:
        if prefix not in matrices:
            *fields, shape = (arrays[prefix + field] for field in _SPARSE_FIELDS[:4])
            layout = sparse.csr_matrix if len(fields[2]) == shape[0] + 1 else sparse.csc_matrix
            matrices[prefix] = layout(tuple(fields), shape=tuple(shape))
    for prefix, matrix in matrices.items():
        # SciPy does not check the indices unless it is asked to.
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format()
        fields = [prefix + field for field in (*_SPARSE_FIELDS, "_is_array")]
        arrays = {name: array for name, array in arrays.items() if name not in fields}
        arrays[prefix.rstrip("_.") or "data"] = sparse.csr_matrix(matrix)
    return arrays
