"""Encode, scale and weight the converted cells, so that rows can be compared."""
