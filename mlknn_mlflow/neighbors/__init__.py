"""Nearest-neighbour search on dense and sparse rows."""

from mlknn_mlflow.neighbors.distances import DISTANCES
from mlknn_mlflow.neighbors.graph import Graph
from mlknn_mlflow.neighbors.index import SEARCHES, NeighborIndex

__all__ = ["DISTANCES", "SEARCHES", "Graph", "NeighborIndex"]
