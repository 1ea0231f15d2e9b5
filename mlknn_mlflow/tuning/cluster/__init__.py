"""Dask, which is optional: reaching a cluster, and handing it a graph of stages."""
