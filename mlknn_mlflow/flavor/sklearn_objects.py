"""Store scikit-learn estimators with skops. Only known types are loaded, and they are checked."""

from collections.abc import Iterator
from inspect import signature
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from mlknn_mlflow.errors import InputError

# These types are trusted in addition to the estimators and NumPy functions that skops trusts.
_TRUSTED = [
    "catboost.core.CatBoostClassifier",
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "mlknn_mlflow.scorers.estimators.BinaryModel",
    "numpy.dtype",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
]
_LIBRARIES = {"catboost", "lightgbm", "xgboost"}
_LEAF = -1


def to_bytes(estimator: BaseEstimator) -> tuple[bytes, set[str]]:
    """Serialise an estimator, and list the libraries that are needed to load it.

    An estimator that could not be loaded again is refused now.
    """
    # skops is slow to import, and is not installed where a plain ML-kNN model is served.
    import skops.io

    try:
        data = skops.io.dumps(estimator)
    except (TypeError, AttributeError, skops.io.exceptions.UnsupportedTypeException) as error:
        raise InputError(
            f"A model cannot store this estimator without a pickle ({error})."
        ) from None
    foreign = set(skops.io.get_untrusted_types(data=data))
    if unknown := sorted(foreign - set(_TRUSTED)):
        raise InputError(
            f"A model cannot store {', '.join(unknown)}, since loading that could run any code. "
            "Most estimators of scikit-learn, LightGBM, XGBoost and CatBoost can be stored, and "
            "NumPy's functions."
        )
    return data, {"skops", *({name.partition(".")[0] for name in foreign} & _LIBRARIES)}


def from_bytes(data: bytes) -> BaseEstimator:
    import skops.io
    from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

    estimator = skops.io.loads(data, trusted=_TRUSTED)
    for part in _parts(estimator):
        if isinstance(part, BaseEstimator):
            _add_newer_parameters(part)
        if sparse.issparse(part) and hasattr(part, "check_format"):
            part.check_format()
        elif hasattr(part, "_predictors"):  # This is histogram-based gradient boosting.
            for tree in chain.from_iterable(part._predictors):
                _check_nodes(tree.nodes, part.n_features_in_)
        elif hasattr(part, "tree_"):
            _check_tree(part.tree_, part.n_features_in_)
        elif isinstance(part, SVC | SVR | NuSVC | NuSVR | OneClassSVM) and hasattr(
            part, "support_"
        ):
            _check_svm(part)
    return estimator


def _add_newer_parameters(estimator: BaseEstimator) -> None:
    """Set the parameters that the estimator's library has added since it was stored to defaults."""
    for name, parameter in signature(type(estimator)).parameters.items():
        if parameter.default is not parameter.empty and not hasattr(estimator, name):
            setattr(estimator, name, parameter.default)


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, BaseEstimator) or hasattr(value, "calibrators"):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    for part in value if isinstance(value, list | tuple) else ():
        yield from _parts(part)


def _check_tree(tree: Any, n_features: int) -> None:
    """Check a tree's indices, which compiled code trusts. A child must come after its parent."""
    if not 0 < tree.node_count <= tree.capacity:
        raise ValueError("a tree has the wrong number of nodes")
    inner = np.flatnonzero(tree.children_left != _LEAF)
    _check_splits(inner, tree.children_left, tree.children_right, tree.feature, n_features)


def _check_nodes(nodes: np.ndarray, n_features: int) -> None:
    if not len(nodes) or nodes["is_categorical"].any():
        raise ValueError("a boosted tree is empty, or splits by categories")
    inner = np.flatnonzero(nodes["is_leaf"] == 0)
    _check_splits(inner, nodes["left"], nodes["right"], nodes["feature_idx"], n_features)


def _check_splits(
    inner: np.ndarray, left: np.ndarray, right: np.ndarray, features: np.ndarray, n_features: int
) -> None:
    children = np.array([left[inner], right[inner]])
    if ((children <= inner) | (children >= len(left))).any():
        raise ValueError("a tree points to a node that it lacks")
    if ((features[inner] < 0) | (features[inner] >= n_features)).any():
        raise ValueError("a tree points to a feature that it lacks")


def _check_svm(svm: Any) -> None:
    """Check the array sizes of a support vector machine, because libsvm does not check them."""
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
