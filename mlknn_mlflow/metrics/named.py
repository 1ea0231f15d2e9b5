"""Predictions beside true labels whose names or order differ from the model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mlknn_mlflow.metrics.evaluation import Evaluation
from mlknn_mlflow.metrics.predictions import Predictions
from mlknn_mlflow.schema.matching import Header


def evaluate(model: Any, X: Any, truth: sparse.csr_array, names: Sequence[str]) -> Evaluation:
    """`names` are those of the columns of `truth`. One that the model lacks is never predicted."""
    return Evaluation(truth, by_name(model.predictions(X), model.schema_.label_names, names))


def by_name(predictions: Predictions, own: Sequence[str], names: Sequence[str]) -> Predictions:
    """Renumber the labels from their `own` names to these."""
    header = Header(names)
    places = [next(iter(header.positions(name)), -1) for name in own]
    return predictions.relabelled(np.array(places, dtype=np.int32), len(names))
