"""Multi-label classification for MLflow: tune ML-kNN, register the winner, serve it."""

__version__ = "0.1.0"
