import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_multilabel_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlknn_mlflow import InputError, MLkNNClassifier

X, Y = make_multilabel_classification(120, 8, n_classes=4, random_state=0)


@parametrize_with_checks(
    [
        MLkNNClassifier(),
        MLkNNClassifier(3, "manhattan", "half"),
        MLkNNClassifier(
            postprocessor="logistic", scaling="quantile", vote_weights="distance", blend=0.5
        ),
    ],
    expected_failed_checks=lambda estimator: dict.fromkeys(
        (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")),
        "a row's copies do not score each other, as repeated rows would",
    ),
    xfail_strict=False,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scoring", ["f1_micro", "roc_auc", "average_precision"])
def test_grid_search_over_a_pipeline(scoring):
    pipeline = make_pipeline(StandardScaler(), MLkNNClassifier())
    search = GridSearchCV(pipeline, {"mlknnclassifier__k": [1, 9]}, scoring=scoring, cv=3)
    search.fit(X, Y)
    assert search.best_score_ > 0.6
    assert search.predict(X).shape == Y.shape


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csc_array, np.float32, np.ndarray.tolist])
def test_every_form_of_input_gives_the_same_scores(form):
    expected = MLkNNClassifier().fit(X, Y).decision_function(X)
    actual = MLkNNClassifier().fit(form(X), form(Y)).decision_function(form(X))
    np.testing.assert_array_equal(actual, expected)


def test_classes_come_back_by_name():
    iris = load_iris()
    names = iris.target_names[iris.target]
    model = MLkNNClassifier().fit(iris.data, names)
    assert (model.predict(iris.data) == names).mean() > 0.95
    np.testing.assert_allclose(model.predict_proba(iris.data).sum(axis=1), 1)


def test_named_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = MLkNNClassifier().fit(frame, Y)
    np.testing.assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(X))
    with pytest.raises(InputError, match=r"Missing columns: 'c'"):
        model.predict(frame.rename(columns={"c": "z"}))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"distance": "l7"}, "euclidean, manhattan, cosine"),
        ({"postprocessor": "vote"}, "half, bayes"),
        ({"blend": 2}, "from 0 to 1"),
        ({"cut_for": "f1"}, "micro_f1"),
    ],
)
def test_a_wrong_parameter_is_named(params, message):
    with pytest.raises(InputError, match=message):
        MLkNNClassifier(**params).fit(X, Y)


def test_a_label_that_is_not_0_or_1_is_named():
    labels = pd.DataFrame({"sea": [0, 1, 1], "sky": [1, 2, 0]})
    with pytest.raises(InputError, match="Column 'sky', row 2: '2' is not a label value"):
        MLkNNClassifier().fit(X[:3], labels)


def test_a_model_fitted_on_tags_is_scored_on_y_in_any_form():
    X = np.random.default_rng(0).normal(size=(200, 2))
    tags = [np.array(["a", "b"])[row].tolist() for row in X > 0]
    model, cells = MLkNNClassifier().fit(X, tags), pd.Series(map("|".join, tags), name="tags")
    right = (model.predict(X) == (X > 0)).all(axis=1).mean()
    for y in (tags, cells, cells.to_frame(), X > 0, (X > 0).astype(int).tolist()):
        assert model.score(X, y) == right > 0.8
