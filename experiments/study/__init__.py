"""Cheng's (2022) comparison of five post-processors and three distances, and its uncertainty."""
