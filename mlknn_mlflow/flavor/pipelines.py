"""Serve a scikit-learn Pipeline that ends in one of this package's classifiers."""

from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.metrics import Predictions
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.model.record import TrainingRecord
from mlknn_mlflow.schema import Column, Schema
from mlknn_mlflow.schema.conversion import in_schema_order
from mlknn_mlflow.schema.identity import Identity
from mlknn_mlflow.scorers.pipelines import first_step, reads_texts, working_steps


class StoredPipeline(Pipeline):
    """A Pipeline with the attributes and methods that serving expects of a classifier."""

    schema_: Schema
    """The columns of the first step, with the labels of the last step."""

    @classmethod
    def of(cls, pipeline: Pipeline, example: Any = None) -> Self:
        """Wrap a fitted pipeline.

        Its columns count as numbers, unless `example` shows another kind.
        """
        if any(column.kind == "image" for column in pipeline[-1].schema_.features):
            raise InputError(
                "A pipeline cannot take pictures, since a request's paths must never be opened. "
                "Store the classifier by itself."
            )
        stored = cls(list(pipeline.steps))
        stored.schema_ = getattr(pipeline, "schema_", None) or stored._input_schema(example)
        return stored

    @classmethod
    def from_state(cls, state: dict[str, Any], classifier: MultiLabelClassifier) -> Self:
        stored = cls([*map(tuple, state["steps"]), (state["last_step"], classifier)])
        stored.schema_ = Schema.from_dict(state["schema"])
        return stored

    def export_state(self) -> dict[str, Any]:
        """Export all steps but the classifier, which is stored as it would be alone."""
        *steps, (last_step, _) = self.steps
        return {"steps": steps, "last_step": last_step, "schema": asdict(self.schema_)}

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.features)

    def predictions(self, X: Any) -> Predictions:
        return self[-1].predictions(self.prepare(X))

    @property
    def training_rows_(self) -> Identity:
        return self[-1].training_rows_

    @property
    def record_(self) -> TrainingRecord:
        """The classifier's record of its training rows.

        The classifier's summary is left out, because it describes the transformed columns.
        """
        return TrainingRecord(self[-1].record_.labels)

    def identify(self, X: Any) -> np.ndarray:
        return self[-1].identify(self.prepare(X))

    def was_trained_on(self, X: Any) -> np.ndarray:
        return self[-1].was_trained_on(self.prepare(X))

    def prepare(self, X: Any) -> Any:
        """Transform the rows with all steps before the classifier."""
        rows = self._as_in_training(X)
        if not rows.shape[0]:  # scikit-learn's transformers need at least one row.
            return np.empty((0, self[-1].n_features_in_))
        try:
            for step in working_steps(self)[:-1]:
                rows = step.transform(rows)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"The pipeline refuses these rows: {error}") from error
        return rows

    def _input_schema(self, example: Any) -> Schema:
        from mlknn_mlflow.inspection.kinds import infer_column  # A served model does not need it.

        first = first_step(self)
        named = hasattr(first, "feature_names_in_")
        if reads_texts(self):
            columns = [Column("text", "text")]
        elif named:
            given = example if isinstance(example, pd.DataFrame) else {}
            columns = [
                infer_column(name, given[name]) if name in given else Column(name)
                for name in first.feature_names_in_
            ]
        elif hasattr(first, "n_features_in_"):
            columns = [Column(f"x{place}") for place in range(first.n_features_in_)]
        else:
            raise InputError(f"The first step, {first!r}, does not say which columns it takes.")
        return replace(self[-1].schema_, features=tuple(columns), named=named)

    def _as_in_training(self, X: Any) -> Any:
        table = X if sparse.issparse(X) else pd.DataFrame(X)
        table = in_schema_order(table, self.schema_, "the pipeline")
        if sparse.issparse(table):
            return table
        if reads_texts(self):
            return table.iloc[:, 0].astype("string").fillna("")
        # A JSON null arrives as None, but the steps expect NaN.
        table = table.where(table.notna(), np.nan).infer_objects()
        if hasattr(first_step(self), "feature_names_in_"):
            return table.set_axis(first_step(self).feature_names_in_, axis="columns")
        return table.to_numpy()
