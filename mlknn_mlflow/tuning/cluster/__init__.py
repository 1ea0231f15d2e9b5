"""Dask, which is optional: reaching a cluster, and placing calls on its workers."""

from mlknn_mlflow.tuning.cluster.calls import Cluster
from mlknn_mlflow.tuning.cluster.connection import connected

__all__ = ["Cluster", "connected"]
