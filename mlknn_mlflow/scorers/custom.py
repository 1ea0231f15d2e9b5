"""A scikit-learn classifier or pipeline that the user supplies."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics.scoring import label_probabilities
from mlknn_mlflow.schema.rows import Matrix
from mlknn_mlflow.scorers.base import Learner, View
from mlknn_mlflow.scorers.estimators import BinaryModel, SklearnScorer
from mlknn_mlflow.scorers.pipelines import first_step, reads_texts
from mlknn_mlflow.threads import run_parallel

_MOST_DENSE_CELLS = 250_000_000
# A search makes hundreds of fits on its own threads, so these run silently on one thread.
_QUIET: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1, "n_jobs": 1},
    "xgboost": {"n_jobs": 1},
    "catboost": {"verbose": False, "allow_writing_files": False, "thread_count": 1},
}


@dataclass(frozen=True)
class CustomEstimator(SklearnScorer):
    """A scorer that wraps the user's scikit-learn estimator.

    A pipeline's earlier steps are fitted once, and its last step once for each label if needed.
    """

    estimator: Any

    tasks = Learner.tasks

    @property
    def reads(self) -> View:  # type: ignore[override]
        """The form in which the estimator gets the rows.

        A pipeline that selects its own columns or words gets the table as it is.
        """
        selects_columns = isinstance(first_step(self.estimator), ColumnTransformer)
        return "columns" if selects_columns or reads_texts(self.estimator) else "features"

    def fit_models(self, rows: Matrix, Y: np.ndarray) -> Any:
        model = _settled(clone(self.estimator))
        steps = model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None
        last = model[-1] if isinstance(model, Pipeline) else model
        rows = _as_taken(rows, first_step(model))
        is_whole = _takes_all_labels(last) and Y.shape[1] > 1
        if steps is not None:
            try:
                rows = _as_taken(steps.fit_transform(rows), last)
            # Some steps, such as feature selection, need a single label.
            except ValueError, TypeError:
                steps, last, is_whole = None, model, False
        if is_whole:
            return {"steps": steps, "together": last.fit(rows, Y)}
        return {
            "steps": steps,
            "apart": run_parallel(lambda y: BinaryModel(last).fit(rows, y), Y.T),
        }

    def score_with(self, models: Any, rows: Matrix) -> np.ndarray:
        try:
            rows = _as_taken(rows, first_step(self.estimator))
            if models["steps"] is not None:
                rows = _as_taken(models["steps"].transform(rows), self.estimator[-1])
            if "apart" in models:
                return np.column_stack([each.probability(rows) for each in models["apart"]])
            return _scores_of_all(models["together"], rows)
        except ValueError as error:
            raise InputError(f"The model's estimator refuses these rows: {error}") from error


def _scores_of_all(model: Any, rows: Matrix) -> np.ndarray:
    if (probabilities := label_probabilities(model, rows)) is not None:
        return probabilities
    if hasattr(model, "decision_function"):
        return expit(2 * model.decision_function(rows))
    members = getattr(model, "estimators_", [])  # MultiOutputClassifier has one for each label.
    if members and all(hasattr(member, "decision_function") for member in members):
        return expit(2 * np.column_stack([member.decision_function(rows) for member in members]))
    return np.asarray(model.predict(rows), dtype=float)


def _takes_all_labels(estimator: Any) -> bool:
    # scikit-learn multiplies the class weights of all labels, which gives rows absurd weights.
    if isinstance(getattr(estimator, "class_weight", None), str | dict):
        return False
    tags = get_tags(estimator)
    is_for_labels = tags.classifier_tags is not None and tags.classifier_tags.multi_label
    return is_for_labels or not tags.target_tags.single_output


def _as_taken(rows: Any, step: Any) -> Any:
    if reads_texts(step):
        texts = rows.select_dtypes("str") if isinstance(rows, pd.DataFrame) else pd.DataFrame()
        if texts.shape[1] != 1:
            raise InputError(
                f"{type(step).__name__} reads one column of text, and there are {texts.shape[1]}. "
                "Name its column in a ColumnTransformer."
            )
        return texts.iloc[:, 0]
    if not sparse.issparse(rows) or get_tags(step).input_tags.sparse:
        return rows
    if np.prod(rows.shape) > _MOST_DENSE_CELLS:
        raise InputError(
            f"{type(step).__name__} takes no sparse rows, and these are too many to fill in."
        )
    return rows.toarray()


def _settled(estimator: Any) -> Any:
    """Set parameters that were left open, such as the seed, so that every fit is reproducible."""
    for part in (estimator, *estimator.get_params().values()):
        if hasattr(part, "set_params") and not isinstance(part, type):
            current, wanted = (
                part.get_params(deep=False),
                _QUIET.get(type(part).__module__.partition(".")[0], {}),
            )
            wanted = wanted | ({"random_state": 0} if "random_state" in current else {})
            if any(
                current.get(name) is not None for name in ("silent", "logging_level", "verbosity")
            ):
                wanted.pop("verbose", None)
            if (
                current.get("algorithm") == "auto" and "leaf_size" in current
            ):  # k-d trees cannot be stored.
                part.set_params(algorithm="brute")
            if unset := {
                name: value for name, value in wanted.items() if current.get(name) is None
            }:
                part.set_params(**unset)
    return estimator
