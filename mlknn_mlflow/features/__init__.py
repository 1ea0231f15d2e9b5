"""Converted cells to the numbers by which rows are compared: encoded, scaled and weighted."""
