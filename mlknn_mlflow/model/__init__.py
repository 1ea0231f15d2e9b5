"""The classifiers. Each encodes the features, runs its scorers, and applies a threshold."""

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
