"""The report's section that shows the worst mistakes on pictures, beside their neighbours."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from mlknn_mlflow.data import Dataset, take_rows
from mlknn_mlflow.metrics import Evaluation
from mlknn_mlflow.report.page import HtmlTable, Section
from mlknn_mlflow.schema.pictures import Picture
from mlknn_mlflow.wording import listed, printable, shortened

_MISTAKES, _NEIGHBORS, _SIDE = 8, 4, 140


def mistakes_section(model: Any, data: Dataset, evaluation: Evaluation) -> Section | None:
    """Build the section. It shows training rows, so the model's owner must have allowed that."""
    columns = [column.name for column in data.schema.features if column.kind == "image"]
    candidates, chosen, _, probabilities = evaluation.predictions
    is_wrong = chosen != evaluation.is_true
    if not columns or not is_wrong.any():
        return None
    errors = np.bincount(
        candidates.rows, is_wrong * np.abs(np.asarray(probabilities) - evaluation.is_true)
    )
    worst = np.argsort(-errors, kind="stable")[: min(_MISTAKES, np.count_nonzero(errors))]
    names = np.array(data.label_names, dtype=object)
    training, test = (pd.DataFrame(X)[columns[0]] for X in (data.X, data.X_test))
    nearest = model.kneighbors(take_rows(data.X_test, worst)).indices[:, :_NEIGHBORS]
    rows = []
    for row, neighbors in zip(worst, nearest, strict=True):
        given = names[candidates.labels[chosen & (candidates.rows == row)]]
        thumbnail = _thumbnail(test.iloc[row], names[data.test_labels[[row]].indices])
        others = (
            _thumbnail(training.iloc[at], names[data.labels[[at]].indices]) for at in neighbors
        )
        rows.append((thumbnail, listed(given.tolist()) or "no label", *others))
    headers = (
        "test row",
        "the model gave",
        *(f"neighbour {rank + 1}" for rank in range(nearest.shape[1])),
    )
    explanation = (
        "These are the test rows on which the model was most confidently wrong. "
        "The labels stand below each picture."
    )
    return Section("Which pictures does it get wrong?", explanation, [HtmlTable(headers, rows)])


def _thumbnail(picture: Picture | None, labels: np.ndarray) -> Markup:
    caption = printable(listed(labels.tolist()) or "no label")
    if picture is None:
        return Markup("no picture<br>{}").format(caption)
    image, file = picture.pixels(_SIDE), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    image.save(file, "JPEG")
    name = printable(shortened(picture.name or "", 24))
    return Markup('<img src="data:image/jpeg;base64,{}" alt=""><br><b>{}</b><br>{}').format(
        base64.b64encode(file.getvalue()).decode(), caption, name
    )
