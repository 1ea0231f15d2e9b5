"""Exact nearest-neighbour search on dense and sparse rows."""

from mlknn_mlflow.neighbors.index import DISTANCES, Graph, NeighborIndex

__all__ = ["DISTANCES", "Graph", "NeighborIndex"]
