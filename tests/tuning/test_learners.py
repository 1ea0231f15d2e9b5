from collections import Counter

import mlflow
import numpy as np
import pytest

from mlknn_mlflow import load_dataset, tune
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from tests.support import numeric_table

TABLE = numeric_table(120)
FOR_LABELS = ["binary_relevance", "classifier_chain", "calibrated_label_ranking", "mldt"]
FOR_CLASSES = ["softmax", "one_vs_one", "one_vs_rest", "ecoc"]


def with_classes(names):
    return TABLE.assign(tags=np.array(names)[TABLE.iloc[:, : len(names)].to_numpy().argmax(axis=1)])


@pytest.mark.parametrize(
    ("table", "learners"),
    [
        (TABLE, FOR_LABELS),
        (with_classes(["cat", "dog", "eel"]), FOR_CLASSES),
        (with_classes(["cat", "dog"]), ["logistic", "svm", "knn"]),
    ],
)
def test_all_that_suit_the_target_get_an_equal_share(table, learners):
    trials = 2 * (len(learners) + 1)
    search = Search(load_dataset(table, "tags"), Settings(trials, folds=2, learners="all"))
    for trial in search.run():
        assert trial.error is None
        assert trial.description.startswith(trial.name)
    shares = Counter(trial.learner for trial in search.trials)
    assert shares == dict.fromkeys(["mlknn", *learners], 2)
    capable = {trial.learner for trial in search.trials if trial.scores.mean["micro_auc"] > 0.6}
    assert capable == set(shares)


def test_the_winner_is_named_and_served(store):
    data = load_dataset(TABLE, "tags")
    result = tune(data, 4, folds=2, learners="binary_relevance,mldt")
    assert result.best_params["learner"] == "binary_relevance"
    answers = mlflow.pyfunc.load_model(result.model_uri).predict(data.X_test)
    names = np.array(data.label_names)
    expected = [set(names[row == 1]) for row in result.model.predict(data.X_test)]
    assert list(map(set, answers["labels"])) == expected


def test_pairwise_models_are_skipped_for_many_labels():
    random = np.random.default_rng(0)
    data = load_dataset(random.normal(size=(60, 3)), random.integers(0, 2, (60, 1000)))
    assert Search(data, Settings(learners="all")).skipped == {
        "calibrated_label_ranking": "1,000 labels need 499,500 pairwise models, "
        "and the limit is 2,000."
    }
