"""scikit-learn estimators as bytes, through skops: only known types, checked on the way in."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from mlknn_mlflow.errors import InputError

# Beyond scikit-learn's public estimators and NumPy's functions, which skops itself trusts.
_TRUSTED = [
    "mlknn_mlflow.scorers.survey.binary.BinaryModel",
    "numpy.dtype",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.tree._tree.Tree",
]
_LEAF = -1


def to_bytes(estimator: BaseEstimator) -> bytes:
    """Refuse now what could not be loaded later."""
    import skops.io  # slow to import, and absent where an ML-kNN model is served

    data = skops.io.dumps(estimator)
    if unknown := sorted(set(skops.io.get_untrusted_types(data=data)) - set(_TRUSTED)):
        raise InputError(
            f"A model cannot store {', '.join(unknown)}, since loading that could run any code. "
            "Use scikit-learn's own estimators and NumPy's functions."
        )
    return data


def from_bytes(data: bytes) -> BaseEstimator:
    import skops.io
    from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

    estimator = skops.io.loads(data, trusted=_TRUSTED)
    for part in _parts(estimator):
        if sparse.issparse(part) and hasattr(part, "check_format"):
            part.check_format()
        elif hasattr(part, "tree_"):
            _check_tree(part.tree_, part.n_features_in_)
        elif isinstance(part, SVC | SVR | NuSVC | NuSVR | OneClassSVM) and hasattr(
            part, "support_"
        ):
            _check_svm(part)
    return estimator


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, BaseEstimator):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    for part in value if isinstance(value, list | tuple) else ():
        yield from _parts(part)


def _check_tree(tree: Any, n_features: int) -> None:
    """Compiled code follows these indices unchecked. Children come after parents: no cycles."""
    if not 0 < tree.node_count <= tree.capacity:
        raise ValueError("a tree has the wrong number of nodes")
    inner = np.flatnonzero(tree.children_left != _LEAF)
    children = np.array([tree.children_left[inner], tree.children_right[inner]])
    if ((children <= inner) | (children >= tree.node_count)).any():
        raise ValueError("a tree points to a node that it lacks")
    if ((tree.feature[inner] < 0) | (tree.feature[inner] >= n_features)).any():
        raise ValueError("a tree points to a feature that it lacks")


def _check_svm(svm: Any) -> None:
    """libsvm takes these sizes on trust."""
    n_vectors, n_classes = svm.support_vectors_.shape[0], len(svm._n_support)
    if (
        svm.kernel == "precomputed"
        or (svm._n_support < 0).any()
        or not svm._n_support.sum() == len(svm.support_) == n_vectors
        or svm.support_vectors_.shape[1] != svm.n_features_in_
        or svm._dual_coef_.shape != (n_classes - 1, n_vectors)
        or svm._intercept_.shape != (n_classes * (n_classes - 1) // 2,)
    ):
        raise ValueError("the arrays of an SVM do not fit each other")
