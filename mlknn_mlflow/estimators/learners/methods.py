"""How each learner is fitted and gives its scores. No label is constant in what they see."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.tree import DecisionTreeClassifier

from mlknn_mlflow.estimators.learners.binary import BASES, BinaryModel
from mlknn_mlflow.estimators.learners.ranking import fit_duels, score_duels
from mlknn_mlflow.schema.rows import Matrix

_FEWEST_BITS = 12  # in a shorter random code, two classes too often get the same word


class Method(NamedTuple):
    fit: Callable[[Any, Matrix, np.ndarray], Any]
    """(the classifier, for its parameters; rows; Y) → estimators, alone or in lists and dicts."""
    score: Callable[[Any, Matrix], np.ndarray]
    one_class_per_row: bool = False


def _base(settings: Any, base: Any = None) -> BinaryModel:
    base = settings.base if base is None else base
    return BinaryModel(BASES[base](settings) if isinstance(base, str) else base)


def _fit_each_label(settings: Any, rows: Matrix, Y: np.ndarray) -> OneVsRestClassifier:
    return OneVsRestClassifier(_base(settings)).fit(rows, Y)


def _score_each_label(model: OneVsRestClassifier, rows: Matrix) -> np.ndarray:
    return model.predict_proba(rows)[:, -len(model.estimators_) :]  # one label gives two columns


def _fit_chains(settings: Any, rows: Matrix, Y: np.ndarray) -> list[ClassifierChain]:
    return [
        ClassifierChain(_base(settings), order="random", random_state=seed).fit(rows, Y)
        for seed in range(settings.chains)
    ]


def _fit_tree(settings: Any, rows: Matrix, Y: np.ndarray) -> DecisionTreeClassifier:
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_depth=settings.max_depth,
        min_samples_leaf=settings.min_samples_leaf,
        random_state=0,
    )
    return tree.fit(rows, Y)


def _score_tree(tree: DecisionTreeClassifier, rows: Matrix) -> np.ndarray:
    return np.reshape(tree.predict_proba(rows), (tree.n_outputs_, -1, 2))[:, :, 1].T


def _score_pairs(model: OneVsOneClassifier, rows: Matrix) -> np.ndarray:
    if model.n_classes_ == 2:
        return model.estimators_[0].predict_proba(rows)
    # Votes, and confidence within ±⅓ to break their ties.
    return (model.decision_function(rows) + 0.5) / model.n_classes_


def _fit_codes(settings: Any, rows: Matrix, Y: np.ndarray) -> OutputCodeClassifier:
    size = max(settings.code_size, _FEWEST_BITS / Y.shape[1])
    codes = OutputCodeClassifier(_base(settings), code_size=size, random_state=0)
    return codes.fit(rows, Y.argmax(axis=1))


def _score_codes(model: OutputCodeClassifier, rows: Matrix) -> np.ndarray:
    """The nearest code word wins, as in `predict`, which gives no scores."""
    bits = np.column_stack([bit.decision_function(rows) for bit in model.estimators_])
    distances = cdist(bits, model.code_book_, "sqeuclidean")
    return softmax(-2 * distances / bits.shape[1], axis=1)


def _of_classes(
    build: Callable[[Any], Any],
    score: Callable[[Any, Matrix], np.ndarray] = lambda model, rows: model.predict_proba(rows),
) -> Method:
    return Method(lambda settings, rows, Y: build(settings).fit(rows, Y.argmax(1)), score, True)


def _alone(base: str) -> Method:
    return _of_classes(lambda settings: _base(settings, base))


METHODS: dict[str, Method] = {
    "binary_relevance": Method(_fit_each_label, _score_each_label),
    "classifier_chain": Method(
        _fit_chains, lambda chains, rows: np.mean([one.predict_proba(rows) for one in chains], 0)
    ),
    "calibrated_label_ranking": Method(
        lambda settings, rows, Y: fit_duels(_base(settings), rows, Y), score_duels
    ),
    "mldt": Method(_fit_tree, _score_tree),
    "softmax": _of_classes(BASES["logistic"]),
    "one_vs_one": _of_classes(lambda settings: OneVsOneClassifier(_base(settings)), _score_pairs),
    "one_vs_rest": Method(_fit_each_label, _score_each_label, one_class_per_row=True),
    "ecoc": Method(_fit_codes, _score_codes, one_class_per_row=True),
    **{base: _alone(base) for base in BASES},
}
