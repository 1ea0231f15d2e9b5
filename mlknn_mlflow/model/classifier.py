"""The scikit-learn face of every model."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.features.pretrained.weights import with_encoders
from mlknn_mlflow.metrics import Predictions
from mlknn_mlflow.metrics.scoring import as_matrix_for
from mlknn_mlflow.model.fingerprints import fingerprint_rows
from mlknn_mlflow.model.fitted import Fitted
from mlknn_mlflow.model.fitting import Examples, FitStages, ModelConfig
from mlknn_mlflow.model.novelty import Novelty
from mlknn_mlflow.model.record import TrainingRecord
from mlknn_mlflow.model.sample_weights import repeated_rows
from mlknn_mlflow.model.targets import infer_schema, read_target
from mlknn_mlflow.neighbors.groups import group_codes
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.frames import in_order_of
from mlknn_mlflow.schema.identity import Identity, content_hashes
from mlknn_mlflow.schema.rows import Rows, as_rows, convert_rows, take_rows
from mlknn_mlflow.scorers.base import Scorer
from mlknn_mlflow.scorers.parameters import Choice, domains
from mlknn_mlflow.scorers.registry import LEARNERS
from mlknn_mlflow.stages import Given, compute

_NO_CANDIDATE = -2.0  # below the decision value of any share of votes


class MultiLabelClassifier(ClassifierMixin, BaseEstimator):
    """Raw columns → features → a scorer → a threshold. A subclass only names its parameters.

    Attributes
    ----------
    schema_ : Schema
        The names and kinds of the features, and the names of the labels.
    classes_ : ndarray
        The classes or tags that `y` held, or else the numbers of its columns.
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
    ) -> Self:
        """Learn from labelled rows. A fit that fails leaves the model as it was.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Arrow table of shape (n_rows, n_features), or texts
            A table may mix numbers, booleans, categories, dates, text and vectors. Gaps are
            allowed everywhere.
        y : 0/1 matrix of shape (n_rows, n_labels), a list of tags per row, or one class per row
            With tags, `classes_` names the columns of the predictions.
        schema : Schema, optional
            A `Dataset`'s. It gives the names and kinds of the columns, which are otherwise taken
            from X and y.
        groups : array of shape (n_rows,), optional
            Rows of one group never score each other, so that the post-processor, the threshold
            and the probabilities learn from scores like those of new groups.
        sample_weight : array of shape (n_rows,), optional
            A row of weight 2 counts as two copies, which never score each other. Fractions are
            rounded to copies, after scaling them to a mean of at most four; no row gets none.

        Returns
        -------
        self
        """
        target = read_target(in_order_of(X, y), type(self).__name__)
        X, (n_rows, n_labels) = as_rows(X, min_rows=1), target.labels.shape
        if X.shape[0] != n_rows:
            raise InputError(f"X has {X.shape[0]} rows, but y has {n_rows}.")
        if n_rows < 2:
            raise InputError(f"Fitting needs at least 2 rows, and there is {n_rows} sample.")
        if schema and len(schema.label_names) != n_labels:
            raise InputError(f"y has {n_labels} labels, but the schema {len(schema.label_names)}.")
        if target.multiclass and config_of(self).min_precision:
            raise InputError("With min_precision a row may get no class. Give y as 0/1 columns.")
        schema = with_encoders(schema or infer_schema(X, target))
        examples, origins = Examples(X, target.labels, schema, group_codes(groups, n_rows)), None
        if sample_weight is not None:
            origins = repeated_rows(sample_weight, n_rows)
            own = origins if examples.groups is None else examples.groups[origins]
            examples = Examples(
                take_rows(X, origins), target.labels[origins], schema, group_codes(own, len(own))
            )
        fitted = compute(FitStages(config_of(self), Given("examples", examples)).fitted())
        fitted = fitted._replace(origins=origins)
        return set_fitted(self, fitted, schema, target.classes)

    def predictions(self, X: Any) -> Predictions:
        """Predict without forming a matrix of rows × labels.

        Parameters
        ----------
        X : rows in any form that `fit` takes

        Returns
        -------
        Predictions
            Each row's candidate labels, with their decision values and probabilities.
        """
        rows = self._convert(X)
        return self.fitted_.predictions(rows)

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
        """Give the share of rows whose labels are all right; y is in any form that `fit` takes."""
        return super().score(X, y if self._gives_classes else as_matrix_for(self, y), sample_weight)

    def identify(self, X: Any) -> np.ndarray:
        """Hash each row's content, as `training_rows_.content` holds that of the training rows."""
        rows, salts = self._convert(X), self.training_rows_.salts
        if salts is None:
            return fingerprint_rows(self.fitted_.encoder.transform(rows))
        return content_hashes(rows, self.schema_, salts)

    def was_trained_on(self, X: Any) -> np.ndarray:
        """Tell for each row whether a training row has the same features, dates apart."""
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
        return self._classes is not None and self.schema_.multiclass

    def _convert(self, X: Any) -> Rows:
        check_is_fitted(self)
        return convert_rows(X, self.schema_, type(self).__name__)


def config_of(model: MultiLabelClassifier) -> ModelConfig:
    """Also checks the parameters."""
    params = {
        name: value for name, value in model.get_params(deep=False).items() if name != "learner"
    }
    return config_for(model.learner, params)


def config_for(learner: Any, params: dict[str, Any]) -> ModelConfig:
    """`learner` is one of our names, or a scikit-learn classifier."""
    around = {name: params[name] for name in domains(ModelConfig) if name in params}
    own = {name: value for name, value in params.items() if name not in (*around, "learner")}
    if hasattr(learner, "fit"):
        from mlknn_mlflow.scorers.own import OwnEstimator  # it imports much of scikit-learn

        return ModelConfig(OwnEstimator(clone(learner).set_params(**own)), **around)
    Choice(LEARNERS).check("learner", learner)
    for name in own.keys() - domains(LEARNERS[learner]).keys():
        raise InputError(f"{learner} has no parameter {name!r}.")
    return ModelConfig(LEARNERS[learner](**own), **around)


def default_parameters(learner: str) -> dict[str, Any]:
    owners = ModelConfig, LEARNERS.get(learner, Scorer)
    return {name: getattr(each, name) for each in owners for name in domains(each)}


def recipe_of(model: Any) -> dict[str, Any]:
    """It is empty for a model that neither `tune` nor `retrain` made."""
    return getattr(model, "recipe_", None) or {}


def recorded_score(model: Any) -> float | None:
    """Give the cross-validated micro-F1 that was stored with a model."""
    return recipe_of(model).get("cv", {}).get("micro_f1")


def objective_of(model: Any, otherwise: str) -> str:
    return recipe_of(model).get("objective") or getattr(model, "cut_for", None) or otherwise


def set_fitted(
    model: Any, fitted: Fitted, schema: Schema, classes: np.ndarray | None = None
) -> Any:
    """Give a classifier what a fit has learned, be it fresh, from a search, or from storage."""
    model.fitted_, model.schema_, model._classes = fitted, schema, classes
    model.params_ = model.get_params(deep=False)
    model.row_ids_ = model.recipe_ = None
    model._novelty = Novelty(fitted)
    return model
