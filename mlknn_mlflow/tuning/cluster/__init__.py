"""Searching on a Dask cluster, which is optional."""
