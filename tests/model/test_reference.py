"""All 20 metrics on three public sets, against an independent implementation's figures."""

import functools

import pandas as pd
import pytest

from mlknn_mlflow import MLkNNClassifier, load_dataset, multilabel_metrics

load = functools.cache(load_dataset)


@pytest.fixture(scope="module")
def reference(data_dir):
    path = data_dir.parent / "reference.csv"
    if not path.exists():
        pytest.skip("needs reference.csv beside MLKNN_DATA_DIR")
    return pd.read_csv(path)


@pytest.mark.parametrize("row", range(45))
def test_reference_row_is_matched(reference, row):
    expected = reference.iloc[row].to_dict()
    data = load(expected.pop("dataset"))
    params = {name: expected.pop(name) for name in ("k", "distance", "postprocessor")}
    model = MLkNNClassifier(**params).fit(data.X, data.Y)

    actual = multilabel_metrics(
        data.Y_test, model.predict(data.X_test), model.decision_function(data.X_test)
    )

    tolerance = 1e-5 if params["postprocessor"] in ("half", "bayes") else 1e-3
    assert actual == pytest.approx(expected, abs=tolerance)
