"""A fitted model's metrics on labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlknn_mlflow.estimators.base import MultiLabelClassifier, Verdict
from mlknn_mlflow.metrics import multilabel_metrics
from mlknn_mlflow.schema.matching import name_key


def judge_by_name(model: MultiLabelClassifier, X: Any, label_names: Sequence[str]) -> Verdict:
    return by_name(model, model.judge(X), label_names)


def by_name(model: MultiLabelClassifier, verdict: Verdict, label_names: Sequence[str]) -> Verdict:
    """Give one column per name. A label unknown to the model ranks last, and is never chosen."""
    column_of = {name_key(name): column for column, name in enumerate(model.schema_.label_names)}
    exact = {name: column for column, name in enumerate(model.schema_.label_names)}
    columns = [exact.get(name, column_of.get(name_key(name), -1)) for name in label_names]
    unknown = (False, verdict.decisions.min(initial=0) - 1, 0.0)
    return Verdict(
        *(
            np.pad(values, ((0, 0), (0, 1)), constant_values=filler)[:, columns]
            for values, filler in zip(verdict, unknown, strict=True)
        )
    )


def score_verdict(verdict: Verdict, Y: np.ndarray) -> dict[str, float]:
    return multilabel_metrics(Y, verdict.chosen, verdict.decisions)
