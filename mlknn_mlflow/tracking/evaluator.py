"""The plugin behind `mlflow.models.evaluate(model_type="multilabel")`.

MLflow imports this module for every evaluation, so the real work is imported only when needed.
"""

from typing import Any

from mlflow.exceptions import MlflowException
from mlflow.models.evaluation import EvaluationResult, ModelEvaluator

from mlknn_mlflow.errors import InputError


class MultiLabelEvaluator(ModelEvaluator):
    @classmethod
    def can_evaluate(cls, *, model_type: str | None, **_: Any) -> bool:
        return model_type == "multilabel"

    def evaluate(self, **request: Any) -> EvaluationResult:
        from mlknn_mlflow.tracking.evaluation.run import evaluate

        try:
            return evaluate(**request)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error
