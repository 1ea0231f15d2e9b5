"""Predictions, and every metric of them from one table of names and directions."""

from mlknn_mlflow.metrics.evaluation import Evaluation
from mlknn_mlflow.metrics.predictions import Candidates, Predictions, Scores
from mlknn_mlflow.metrics.table import METRICS, Metric, metric_named, metrics_of, multilabel_metrics

__all__ = [
    "METRICS",
    "Candidates",
    "Evaluation",
    "Metric",
    "Predictions",
    "Scores",
    "metric_named",
    "metrics_of",
    "multilabel_metrics",
]
