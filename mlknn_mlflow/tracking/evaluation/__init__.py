"""Evaluate any multi-label model, or a table of its predictions."""
