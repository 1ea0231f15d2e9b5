"""What every classifier here does around its own scoring: prepare features, then decide."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.estimators.cut import Cut
from mlknn_mlflow.estimators.fingerprints import fingerprint_rows
from mlknn_mlflow.estimators.inputs import infer_schema, read_target
from mlknn_mlflow.estimators.memo import Memo
from mlknn_mlflow.features.encoding import Encoded, Encoder
from mlknn_mlflow.features.space import FEATURE_WEIGHTS, SCALINGS, Space
from mlknn_mlflow.metrics import metric_named
from mlknn_mlflow.neighbors.groups import Groups, group_codes
from mlknn_mlflow.schema import Schema
from mlknn_mlflow.schema.frames import in_order_of
from mlknn_mlflow.schema.identity import Identity, content_hashes
from mlknn_mlflow.schema.rows import Matrix, as_rows, convert_rows

_DIGITS = 12  # beyond these, scores differ by the batch they came in, and equal ones would not tie


class Verdict(NamedTuple):
    """One column per label or class in each array."""

    chosen: np.ndarray
    decisions: np.ndarray
    probabilities: np.ndarray


class LeftOut(NamedTuple):
    """Training rows' out-of-sample scores, and their true labels."""

    scores: np.ndarray
    Y: np.ndarray


class MultiLabelClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Raw columns → encoded features → a space → a subclass's scores → a cut.

    Every stage passes through a `Memo`, so a search runs this very code, but computes each stage
    once for all the trials that share it.
    """

    scaling: str
    feature_weights: str
    dates: str
    cut_for: str | None
    _classes: np.ndarray | None
    row_ids_: list[str] | None
    """What to call the training rows in an explanation; without them, their positions."""
    training_rows_: Identity
    recipe_: dict[str, Any] | None
    """How `tune` made this model, for `retrain`."""

    @abstractmethod
    def _fit_scores(
        self, rows: Matrix, Y: np.ndarray, groups: Groups, memo: Memo
    ) -> LeftOut | None:
        """Learn to score. Return what the cut learns from, if `cut_for` is set."""

    @abstractmethod
    def _scores(self, rows: Matrix, memo: Memo) -> np.ndarray:
        """Score each label, roughly within [0, 1], and above ½ to predict it."""

    @abstractmethod
    def _export_scorer(self) -> dict[str, Any]:
        """What `_fit_scores` learned, as JSON values, arrays and CSR matrices."""

    @abstractmethod
    def _restore_scorer(self, state: dict[str, Any]) -> None: ...

    def fit(self, X: Any, y: Any, schema: Schema | None = None, groups: Any = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or Arrow table of shape (n_rows, n_features), or texts
            A table may mix numbers, booleans, categories, dates, text and vectors. Gaps are
            allowed everywhere.
        y : 0/1 matrix of shape (n_rows, n_labels), a list of tags per row, or one class per row
            With tags, `classes_` names the columns of the predictions.
        schema : a `Dataset`'s schema, optional
            Gives the names and kinds of the columns, which are otherwise taken from X and y.
        groups : array of shape (n_rows,), optional
            Rows of one group never score each other, so that the post-processor, the threshold
            and the probabilities learn from scores like those of new groups.
        """
        target = read_target(in_order_of(X, y), type(self).__name__)
        X = as_rows(X, min_rows=1)
        if X.shape[0] != len(target.Y):
            raise InputError(f"X has {X.shape[0]} rows, but y has {len(target.Y)}.")
        if len(target.Y) < 2:
            raise InputError(f"Fitting needs at least 2 rows, and there is {len(target.Y)} sample.")
        if schema and len(schema.label_names) != target.Y.shape[1]:
            raise InputError(
                f"y has {target.Y.shape[1]} labels, but the schema {len(schema.label_names)}."
            )
        fitted = copy.copy(self)  # a fit that fails leaves this model as it was
        fitted.fit_checked(X, target.Y, schema or infer_schema(X, target), Memo(), groups)
        fitted._classes = target.classes
        self.__dict__.update(vars(fitted))
        return self

    def fit_checked(
        self, X: Any, Y: np.ndarray, schema: Schema, memo: Memo, groups: Any = None
    ) -> Self:
        """Fit on a `Dataset`'s rows, sharing stages with other fits through `memo`."""
        if self.cut_for is not None:
            metric_named(self.cut_for)
        codes = memo("groups", lambda: group_codes(groups, len(Y)))
        left_out = self._fit_scores(self._fit_space(X, Y, schema, memo), Y, codes, memo)
        self._cut = Cut.fit(*left_out, self.cut_for) if left_out and self.cut_for else Cut()
        self._classes = self.row_ids_ = self.recipe_ = None
        self.schema_ = schema
        return self

    def costly_stages(self) -> list[Hashable]:
        """What a fit leaves in a memo that is worth going back there for."""
        return []

    def _fit_space(self, X: Any, Y: np.ndarray, schema: Schema, memo: Memo) -> Matrix:
        check_choice("scaling", self.scaling, SCALINGS)
        check_choice("feature_weights", self.feature_weights, FEATURE_WEIGHTS)
        table = memo("converted", lambda: self._table(X, schema))
        self._encoder, encoded = memo(
            ("encoded", self.dates), lambda: Encoder.fit(table, schema, self.dates)
        )
        self.training_rows_ = memo("identity", lambda: Identity.of(table, schema))
        self._space, rows = memo(
            self._in_space("rows"),
            lambda: Space.fit(encoded, Y, self.scaling, self.feature_weights),
        )
        return rows

    def judge(self, X: Any, memo: Memo | None = None) -> Verdict:
        """Give predictions, decision values and probabilities for the price of one."""
        memo = memo or Memo()
        return self._verdict(self._scores(self._rows(X, memo), memo))

    def _verdict(self, scores: np.ndarray) -> Verdict:
        scores = scores.round(_DIGITS)
        decisions, probabilities = self._cut.decide(scores), self._cut.probabilities(scores)
        if not self.schema_.multiclass:
            return Verdict(decisions > 0, decisions, probabilities)
        best = scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])
        probabilities += 1e-15  # all classes may score zero
        return Verdict(best, scores - 0.5, probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray:
        """Give a 0/1 matrix (n_rows, n_labels), or each row's class if y was a vector."""
        chosen = self.judge(X).chosen
        return self.classes_[chosen.argmax(axis=1)] if self._gives_classes else chosen.astype(int)

    def decision_function(self, X: Any) -> np.ndarray:
        """Rank each row's labels; a label is predicted where its value is above 0.

        With one class per row the best-ranked class wins, and two classes give one value per row,
        as everywhere in scikit-learn.
        """
        decisions = self.judge(X).decisions
        if self._gives_classes and len(self.classes_) == 2:
            return decisions[:, 1] - decisions[:, 0]
        return decisions

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each label's probability, within [0, 1]; calibrated if `cut_for` is set."""
        return self.judge(X).probabilities

    def identify(self, X: Any) -> np.ndarray:
        """Hash each row's content, as `training_rows_.content` holds that of the training rows."""
        check_is_fitted(self)
        if self.training_rows_.salts is None:
            return fingerprint_rows(self._encode(X))
        return content_hashes(self._table(X, self.schema_), self.schema_, self.training_rows_.salts)

    def was_trained_on(self, X: Any) -> np.ndarray:
        """Tell for each row whether a training row has the same features, dates apart."""
        return np.isin(self.identify(X), self.training_rows_.content)

    @property
    def _gives_classes(self) -> bool:
        return self._classes is not None and self.schema_.multiclass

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

    def export_state(self) -> dict[str, Any]:
        """Give the fitted model as JSON values, arrays and CSR matrices."""
        check_is_fitted(self)
        return {
            "params": self.get_params(deep=False),
            "schema": asdict(self.schema_),
            "classes": None if self._classes is None else self._classes.tolist(),
            "row_ids": self.row_ids_,
            "training_rows": self.training_rows_._asdict(),
            "recipe": self.recipe_,
            "encoder": self._encoder.state,
            "space": self._space._asdict(),
            "scorer": self._export_scorer(),
            "cut": self._cut._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["params"])
        model.schema_ = Schema.from_dict(state["schema"])
        model._classes = None if state["classes"] is None else np.array(state["classes"])
        model.row_ids_ = state["row_ids"]
        model.training_rows_ = Identity(**state["training_rows"])
        model.recipe_ = state["recipe"]
        model._encoder = Encoder(state["encoder"])
        model._space = Space(**state["space"])
        model._cut = Cut(**state["cut"])
        model._restore_scorer(state["scorer"])
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def _in_space(self, *stage: Any) -> tuple[Any, ...]:
        """The memo's name for a stage that builds on this model's space."""
        return (self.dates, self.scaling, self.feature_weights, *stage)

    def _table(self, X: Any, schema: Schema) -> Any:
        return convert_rows(X, schema, type(self).__name__)

    def _encode(self, X: Any) -> Encoded:
        check_is_fitted(self)
        table = self._table(X, self.schema_)
        return self._encoder.transform(table)

    def _rows(self, X: Any, memo: Memo) -> Matrix:
        def place() -> Matrix:
            encoded = memo(("encoded", self.dates), lambda: self._encode(X))
            return self._space.transform(encoded)

        return memo(self._in_space("rows"), place)
