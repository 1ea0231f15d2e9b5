"""The base class that gives every model the interface of a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import Predictions
from mlknn_mlflow.metrics.evaluation import Evaluation
from mlknn_mlflow.metrics.predictions import Scores
from mlknn_mlflow.metrics.scoring import in_form_of
from mlknn_mlflow.model.cache import NO_CACHE, Cache
from mlknn_mlflow.model.config import ModelConfig
from mlknn_mlflow.model.fitting import Fitted, fit_model
from mlknn_mlflow.model.novelty import Novelty
from mlknn_mlflow.model.record import TrainingRecord, fingerprint_rows
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.conversion import convert_rows
from mlknn_mlflow.schema.identity import Identity, content_hashes
from mlknn_mlflow.schema.rows import Rows
from mlknn_mlflow.scorers.search_space import Params

_NO_CANDIDATE = -2.0  # This value is lower than the decision value of any share of votes.


class MultiLabelClassifier(ClassifierMixin, BaseEstimator):
    """Raw columns → features → a scorer → a threshold. A subclass only names its parameters.

    Attributes
    ----------
    schema_ : Schema
        The names and kinds of the features, and the names of the labels.
    classes_ : ndarray
        The classes or tags that `y` or the schema names. For a bare 0/1 matrix, the numbers of its
        columns.
    row_ids_ : list of str or None
        What to call the training rows in an explanation; without them, their positions.
    params_ : dict
        The parameters at the time of the fit, by which it predicts and is stored.
    recipe_ : dict or None
        How `tune` made this model and what it scored, for `retrain` and `monitor`.
    """

    learner: Any
    schema_: Schema
    _classes: np.ndarray | None
    fitted_: Fitted
    _novelty: Novelty
    params_: dict[str, Any]
    row_ids_: list[str] | None
    recipe_: dict[str, Any] | None

    def fit(
        self,
        X: Any,
        y: Any,
        schema: Schema | None = None,
        groups: Any = None,
        sample_weight: Any = None,
        cache: Cache = NO_CACHE,
    ) -> Self:
        """Learn from labelled rows. A fit that fails leaves the model as it was.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Arrow table of shape (n_rows, n_features), or texts
            A table may mix numbers, booleans, categories, dates, text and vectors. Values may
            be missing in any column.
        y : 0/1 matrix of shape (n_rows, n_labels), a list of tags per row, or one class per row
            With tags, `classes_` names the columns of the predictions.
        schema : Schema, optional
            A `Dataset`'s. It gives the names and kinds of the columns, which are otherwise taken
            from X and y.
        groups : array of shape (n_rows,), optional
            Rows of one group never score each other, so that the post-processor, the threshold
            and the probabilities learn from scores like those of new groups.
        sample_weight : array of shape (n_rows,), optional
            A row of weight 2 counts as two copies, which never score each other. Other weights are
            scaled to a mean of at most four, and are then rounded to copies.
        cache : Cache, optional
            It holds the expensive steps of earlier fits on these same rows. A search passes one.

        Returns
        -------
        self
        """
        self._fit(X, y, schema, groups, sample_weight, cache)
        return self

    def fit_and_evaluate(
        self, X: Any, y: Any, schema: Schema, groups: Any = None
    ) -> Evaluation | None:
        """Fit as `fit` does, and return the out-of-sample predictions for the training rows.

        These are a by-product of tuning the threshold, so without that the result is None.
        """
        scores, labels = self._fit(X, y, schema, groups, None, NO_CACHE)
        if scores is None:
            return None
        if self.fitted_.training:
            labels = self.fitted_.training.sample_labels
        return Evaluation(labels, self.fitted_.threshold.decide(scores, schema.multiclass))

    def _fit(
        self, X: Any, y: Any, schema: Schema | None, groups: Any, weights: Any, cache: Cache
    ) -> tuple[Scores | None, sparse.csr_array]:
        from mlknn_mlflow.model.examples import read_examples  # A served model needs no inspection.

        params = self.get_params(deep=False)
        config = ModelConfig.of(self.learner, params)
        examples, classes = cache.get(
            "examples", lambda: read_examples(X, y, schema, groups, weights, type(self).__name__)
        )
        if config.min_precision and examples.schema.multiclass and schema is None:
            raise InputError("With min_precision a row may get no class. Give y as 0/1 columns.")
        fitted, scores = fit_model(config, examples, cache)
        self._set_fitted(fitted, params, classes)
        return scores, examples.labels

    def _set_fitted(self, fitted: Fitted, params: Params, classes: np.ndarray | None) -> None:
        self.fitted_, self.schema_, self.params_ = fitted, fitted.schema, params
        self._classes, self._novelty = classes, Novelty(fitted)
        self.row_ids_ = self.recipe_ = None

    def name_training_rows(self, ids: list[str] | None, identity: Identity) -> None:
        """Tell a fitted model the ids and groups of its training rows, which are not features."""
        self._set_fitted(self.fitted_._replace(identity=identity), self.params_, self._classes)
        self.row_ids_ = ids

    def predictions(self, X: Any, cache: Cache = NO_CACHE) -> Predictions:
        """Predict without forming a matrix of rows × labels.

        Parameters
        ----------
        X : rows in any form that `fit` takes
        cache : Cache, optional
            It belongs to these same rows, and to the same training rows. A search passes one.

        Returns
        -------
        Predictions
            Each row's candidate labels, with their decision values and probabilities.
        """
        rows = self._convert(X)
        return self.fitted_.predictions(rows, cache)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the labels.

        Parameters
        ----------
        X : rows in any form that `fit` takes

        Returns
        -------
        ndarray
            Of shape (n_rows, n_labels) with 0 and 1; or each row's class, if y was a vector.
        """
        found = self.predictions(X)
        if self._gives_classes:
            return self.classes_[found.candidates.labels[found.chosen]]
        return found.candidates.as_matrix(found.chosen.astype(int))

    def decision_function(self, X: Any) -> np.ndarray:
        """Rank each row's labels; a label is predicted where its value is above 0.

        Parameters
        ----------
        X : rows in any form that `fit` takes

        Returns
        -------
        ndarray of shape (n_rows, n_labels)
            With one class per row the best-ranked class wins, and two classes give one value per
            row, as everywhere in scikit-learn.
        """
        candidates, _, values, _ = self.predictions(X)
        assert values is not None
        decisions = candidates.as_matrix(values, unlisted=_NO_CANDIDATE)
        if self._gives_classes and len(self.classes_) == 2:
            return decisions[:, 1] - decisions[:, 0]
        return decisions

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each label's probability; it is calibrated if `cut_for` is set.

        Parameters
        ----------
        X : rows in any form that `fit` takes

        Returns
        -------
        ndarray of shape (n_rows, n_labels)
        """
        candidates, _, _, values = self.predictions(X)
        assert values is not None
        return candidates.as_matrix(values)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose labels are all right.

        `y` may have any form that `fit` takes.
        """
        from sklearn.metrics import accuracy_score

        predicted = self.predict(X)
        truth = in_form_of(predicted, y, self.classes_)
        return accuracy_score(truth, predicted, sample_weight=sample_weight)

    def identify(self, X: Any) -> np.ndarray:
        """Hash the content of each row, in the same way as for `training_rows_.content`."""
        rows, salts = self._convert(X), self.training_rows_.salts
        if salts is None:
            return fingerprint_rows(self.fitted_.encoder.transform(rows))
        return content_hashes(rows, self.schema_, salts)

    def was_trained_on(self, X: Any) -> np.ndarray:
        """Tell for each row whether a training row has the same features, not counting dates."""
        return np.isin(self.identify(X), self.training_rows_.content)

    @property
    def training_rows_(self) -> Identity:
        return self.fitted_.identity

    @property
    def record_(self) -> TrainingRecord:
        return self.fitted_.record

    @property
    def classes_(self) -> np.ndarray:
        labels = np.arange(len(self.schema_.label_names))
        return labels if self._classes is None else self._classes

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.features)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named:
            raise AttributeError("The training rows had no feature names.")
        return np.array(self.schema_.feature_names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _gives_classes(self) -> bool:
        # With a minimum precision, a row may get no class, which only a 0/1 matrix can show.
        has_one_class = self.schema_.multiclass and not self.fitted_.config.min_precision
        return has_one_class and self._classes is not None

    def _convert(self, X: Any) -> Rows:
        check_is_fitted(self)
        return convert_rows(X, self.schema_, type(self).__name__)


def recipe_of(model: Any) -> dict[str, Any]:
    """Return the options with which the model was trained.

    It is empty for a model that neither `tune` nor `retrain` made.
    """
    return getattr(model, "recipe_", None) or {}


def recorded_score(model: Any) -> float | None:
    """Give the cross-validated micro-F1 that was stored with a model."""
    return recipe_of(model).get("cv", {}).get("micro_f1")


def objective_of(model: Any, otherwise: str) -> str:
    return recipe_of(model).get("objective") or getattr(model, "cut_for", None) or otherwise
