"""The classifiers, and the stages they are made of."""

from mlknn_mlflow.estimators.base import MultiLabelClassifier
from mlknn_mlflow.estimators.mlknn import MLkNNClassifier

__all__ = ["MLkNNClassifier", "MultiLabelClassifier"]
