"""The classifiers: features → scorers → threshold."""

from mlknn_mlflow.model.classifier import MultiLabelClassifier
from mlknn_mlflow.model.learners import CalibratedLabelRanking, LearnerClassifier, classifier_for
from mlknn_mlflow.model.mlknn import MLkNNClassifier

__all__ = [
    "CalibratedLabelRanking",
    "LearnerClassifier",
    "MLkNNClassifier",
    "MultiLabelClassifier",
    "classifier_for",
]
