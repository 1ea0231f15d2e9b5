"""MATLAB and NumPy files as named arrays. Nothing is unpickled."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow import limits
from mlknn_mlflow.errors import InputError

Arrays = dict[str, Any]
"""Dense arrays and CSR matrices, by their names in the file."""
_SPARSE_FIELDS = ("data", "indices", "indptr", "shape", "format", "row", "col", "offsets")


def mat_arrays(content: bytes) -> Arrays:
    from scipy.io import loadmat

    if content.startswith((b"MATLAB 7.3", b"\x89HDF")):
        raise InputError(
            "This is a MATLAB 7.3 (HDF5) file, which cannot be read.\n"
            "Save it again with save('data.mat', 'X', 'Y', '-v7')."
        )
    try:
        variables = loadmat(BytesIO(content), spmatrix=False)
    except Exception as error:  # SciPy raises whatever the damage happens to cause
        raise InputError(
            f"Cannot read it as a MATLAB file ({error}).\n"
            "Save it again with save('data.mat', 'X', 'Y', '-v7')."
        ) from None
    return dict(_matlab_arrays(variables))


def npz_arrays(content: bytes) -> Arrays:
    try:
        if not content.startswith(b"PK"):  # NumPy would take it for a pickle
            raise ValueError("it is not a zip archive")
        with np.load(BytesIO(content), allow_pickle=False) as archive:
            limits.require_file_size(sum(entry.file_size for entry in archive.zip.infolist()))
            arrays = {name: _numpy_array(archive, name) for name in archive.files}
        arrays = _with_sparse_joined(arrays, content)
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and SciPy each have their own
        raise InputError(
            f"Cannot read it as a NumPy archive ({error}).\n"
            "Save it again with numpy.savez('data.npz', X=X, Y=Y)."
        ) from None
    return arrays


def _matlab_arrays(variables: Arrays, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of structs are named as in data.X, and cells of text become text."""
    for name, value in variables.items():
        if name.startswith("__"):
            continue
        if sparse.issparse(value):
            yield prefix + name, sparse.csr_matrix(value)
        elif type(value) is not np.ndarray:  # a MATLAB object, such as a table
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
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"The array {name!r} holds Python objects, and loading those could run code.\n"
            "Save it with .astype(float) or .astype(str), or with .toarray() if it is sparse."
        ) from None


def _plain(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8")
    if array.dtype.kind == "U":  # MATLAB pads the rows of a char matrix
        return np.asarray(np.strings.strip(array))
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _with_sparse_joined(arrays: Arrays, content: bytes) -> Arrays:
    """The fields that save_npz writes, or a CSR matrix's own as in X_data and X_indptr."""
    matrices = {}
    if {"format", "shape", "data"} <= set(arrays):
        matrices[""] = sparse.load_npz(BytesIO(content))
    for prefix in {name.removesuffix("indptr") for name in arrays if name.endswith("indptr")}:
        if prefix not in matrices:
            *fields, shape = (arrays[prefix + field] for field in _SPARSE_FIELDS[:4])
            layout = sparse.csr_matrix if len(fields[2]) == shape[0] + 1 else sparse.csc_matrix
            matrices[prefix] = layout(tuple(fields), shape=tuple(shape))
    for prefix, matrix in matrices.items():
        if matrix.format in ("csr", "csc", "bsr"):  # SciPy trusts the indices otherwise
            matrix.check_format()
        fields = [prefix + field for field in (*_SPARSE_FIELDS, "_is_array")]
        arrays = {name: array for name, array in arrays.items() if name not in fields}
        arrays[prefix.rstrip("_.") or "data"] = sparse.csr_matrix(matrix)
    return arrays
