"""With many labels, only those of a row's neighbours are candidates, and nothing is dense."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mlknn_mlflow import MLkNNClassifier, load_dataset, load_model, tune
from mlknn_mlflow.flavor.answers import answer
from mlknn_mlflow.scorers import votes
from tests.support import numeric_table


@pytest.mark.parametrize("postprocessor", ["half", "bayes"])
def test_candidates_get_the_scores_that_they_have_among_all_labels(monkeypatch, postprocessor):
    data = load_dataset(numeric_table(400), "tags")
    model = MLkNNClassifier(3, postprocessor=postprocessor, vote_weights="distance")
    whole = model.fit(data.X, data.labels).decision_function(data.X_test)
    monkeypatch.setattr(votes, "are_few_labels", lambda *shape: False)
    candidates, _, decisions, _ = model.fit(data.X, data.labels).predictions(data.X_test)
    assert not candidates.is_full
    np.testing.assert_allclose(decisions, whole[candidates.rows, candidates.labels])


def test_thousands_of_tags_go_from_file_to_answer_without_a_dense_matrix(store, tmp_path):
    random, n_tags = np.random.default_rng(0), 12_000
    topic = np.arange(n_tags).repeat(3)
    table = pd.DataFrame({"x": topic % 100, "y": topic // 100}) + random.normal(
        0, 0.2, (len(topic), 2)
    )
    table.assign(tags=[f"t{each}|r{each // 100}" for each in topic]).to_csv(
        tmp_path / "t.csv", index=False
    )
    tracemalloc.start()
    result = tune(tmp_path / "t.csv", 3, labels="tags", folds=2, k="2,3")
    found = answer(load_model(result.model_uri), table[:5000], top_k=2).as_lists()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(topic) * n_tags / 2
    assert result.test["micro_f1"] > 0.7
    assert set(found["labels"][301]) == {"t100", "r1"}


def test_a_sparse_label_matrix_is_read_as_it_is():
    labels = sparse.random_array((300, 40), density=0.1, rng=0).astype(bool).astype(float).tocsr()
    X = np.random.default_rng(0).normal(size=(300, 3))
    data, expected = load_dataset(X, labels), load_dataset(X, labels.toarray())
    np.testing.assert_array_equal(data.Y, expected.Y)
