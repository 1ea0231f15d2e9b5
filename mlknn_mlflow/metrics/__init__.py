"""The type that holds predictions, and all metrics that are computed from it."""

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
