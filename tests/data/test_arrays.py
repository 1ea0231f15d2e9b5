from io import BytesIO

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from mlknn_mlflow import InputError
from mlknn_mlflow.readers.arrays import read_mat, read_npz

X = np.random.default_rng(0).random((12, 5))
Y = (np.arange(1, 13)[:, None] >> np.arange(3)) % 2
CLASSES = np.arange(12) % 3
NAMES = ["sea", "sunset", "ski"]


def saved(save, *args, **arrays):
    file = BytesIO()
    save(file, *args, **arrays)
    return file.getvalue()


def mat(**arrays):
    return read_mat(saved(savemat, arrays))


def npz(**arrays):
    return read_npz(saved(np.savez, **arrays))


either = pytest.mark.parametrize("read", [mat, npz])


def assert_holds(table, features, labels=None):
    names = [name for name in table.names if name not in table.declared_labels]
    np.testing.assert_array_equal(np.column_stack(list(map(table.column, names))), features)
    if labels is None:
        assert table.declared_labels == ()
    else:
        np.testing.assert_array_equal(table.frame[list(table.declared_labels)], labels)


@either
@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "Y": Y},
        {"Labels": Y.astype(bool), "FEATURES": X.astype(">f8")},
        {"data": X, "target": 2 * Y.T - 1},
        {"X": X.T, "Y": Y.T},
        {"train_data": X, "train_target": Y.T},
        {"first": Y.T, "second": X, "k": 10},
        {"X": X, "Y": Y, "candidates": 1 - Y, "train_idx": np.ones((2, 12))},
    ],
)
def test_features_and_labels_are_found(read, arrays):
    assert_holds(read(**arrays), X, Y)


def test_the_notes_say_what_was_read_and_what_not():
    assert mat(data=X, target=Y.T, extra=X[:2]).notes == (
        "The features are read from data. The labels are read from target, transposed.",
        "Not read: extra (2 × 5).",
    )


def test_matlab_structs_and_sparse_matrices():
    table = mat(scene={"X": sparse.csc_matrix(X), "Y": sparse.csc_matrix(Y.T)})
    assert table.matrix is not None
    assert_holds(table, X, Y)


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_a_matrix_from_save_npz(layout):
    table = read_npz(saved(sparse.save_npz, layout(X)))
    assert_holds(table, X)
    assert table.notes == ("The features are read from data.",)


def test_the_fields_of_a_sparse_matrix_beside_labels():
    matrix = sparse.csr_matrix(X)
    fields = {f"X_{name}": getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    assert_holds(npz(**fields, y=Y), X, Y)
    with pytest.raises(InputError, match="Cannot read it"):
        npz(**fields | {"X_shape": (12, 2)}, y=Y)


@either
def test_features_alone_have_no_labels(read):
    assert_holds(read(anything=X), X)
    assert_holds(read(X_test=Y, ids=CLASSES), Y)


@either
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"y": CLASSES}, [0, 1, 2]),
        ({"y": np.array(NAMES * 4)}, NAMES),
        ({"y": CLASSES, "target_names": NAMES}, NAMES),
        ({"y": CLASSES + 1.0, "classes": NAMES}, NAMES),
    ],
)
def test_one_class_for_each_row(read, labels, expected):
    assert read(X=X, **labels).frame["labels"].tolist() == expected * 4


def test_stored_names_are_used():
    cells = np.array(NAMES, dtype=object)
    for table in (
        mat(X=sparse.csc_matrix(X), Y=Y, labelNames=cells, featureNames=list("abcde")),
        npz(X=X, Y=Y, labels=np.array(NAMES, dtype="S"), features=list("abcde")),
    ):
        assert (table.names, table.named) == ([*"abcde", *NAMES], True)
        assert_holds(table, X, Y)


def test_a_feature_named_like_a_label_is_kept():
    assert_holds(npz(X=X, Y=Y, label_names=NAMES, vocabulary=["sea", *"bcde"]), X, Y)


@either
@pytest.mark.parametrize(
    "names",
    [
        "test_data test_target train_data train_target",
        "X_test y_test X_train y_train",
        "Xval Yval Xtr Ytr",
        "Xt Yt X Y",
    ],
)
def test_training_rows_come_before_test_rows(read, names):
    names = names.split()
    table = read(**dict(zip(names, (X[9:], Y[9:].T, X[:9], Y[:9].T), strict=True)))
    assert_holds(table, X, Y)
    assert f"9 rows of {names[2]}, then 3 rows of {names[0]}" in table.notes[1]


@either
@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": Y, "b": Y[:, :2]}, r"not clear which.*a \(12 × 3\), b \(12 × 2\)"),
        ({"X": X, "labels": Y, "target": 1 - Y}, "not clear which"),
        ({"a": X, "b": X}, "No two arrays fit"),
        ({"X": X[:, :3], "Y": Y[:10]}, r"No two arrays fit.*Y \(10 × 3\)"),
        ({"X": np.ones((12, 2, 2)), "Y": Y}, r"X \(12 × 2 × 2\)"),
        ({"X": X[:3], "Y": Y[:3]}, "rows × labels or labels × rows"),
        ({"X": X, "Y": Y * 2}, "'Y' has 2 for row 1, label 1"),
        ({"X": X, "Y": Y - np.eye(12, 3, -1, dtype=int)}, "'Y' has 0 for row 1, label 2"),
        ({"X_train": X, "y_train": Y, "X_test": X}, "no labels for X_test"),
        ({"X_train": X, "y_train": Y, "X_test": X[:, :2], "y_test": Y}, "differ in width"),
        ({"X": X, "Y": Y, "X_train": X[:9], "Y_train": Y[:9]}, "whole set beside its parts"),
        ({}, "no arrays"),
    ],
)
def test_unclear_files_are_refused(read, arrays, message):
    with pytest.raises(InputError, match=message):
        read(**arrays)


def test_objects_are_never_unpickled():
    with pytest.raises(InputError, match="'Y' holds Python objects"):
        npz(X=X, Y=Y.astype(object))


def test_matlab_7_3_gets_advice():
    with pytest.raises(InputError, match=r"(?s)7\.3.*-v7"):
        read_mat(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize(
    ("read", "content"),
    [(read_mat, saved(savemat, {"X": X})), (read_npz, saved(np.savez, X=X))],
    ids=["mat", "npz"],
)
def test_damaged_files_are_refused(read, content):
    for damaged in (content[:-40], b"x,y\n1,2\n"):
        with pytest.raises(InputError, match="Cannot read it"):
            read(damaged)
