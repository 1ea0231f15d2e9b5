"""The alternatives to ML-kNN, mostly scikit-learn's, behind the same preparation and cut."""

from mlknn_mlflow.estimators.learners.classifier import CalibratedLabelRanking, LearnerClassifier

__all__ = ["CalibratedLabelRanking", "LearnerClassifier"]
