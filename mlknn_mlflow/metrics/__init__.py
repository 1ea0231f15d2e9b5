"""Sample-, ranking- and label-based metrics, from one table of names and directions."""

from mlknn_mlflow.metrics.table import METRICS, Metric, metric_named, multilabel_metrics

__all__ = ["METRICS", "Metric", "metric_named", "multilabel_metrics"]
