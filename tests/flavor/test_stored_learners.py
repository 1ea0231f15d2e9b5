import mlflow
import numpy as np
import pytest
import skops.io
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from mlknn_mlflow import CalibratedLabelRanking, InputError, load_dataset, load_model, save_model
from mlknn_mlflow.flavor.sklearn_objects import from_bytes, to_bytes
from mlknn_mlflow.model import LearnerClassifier, classifier_for
from mlknn_mlflow.scorers.registry import LEARNERS
from tests.support import answers_of, mixed_table, numeric_table

DATA = load_dataset(mixed_table(), "tags")
TARGETS = {
    "multi-label": DATA.Y,
    "multi-class": np.array(["a", "b", "c"])[DATA.Y[:, :2].sum(axis=1)],
    "binary": DATA.Y[:, 0],
}
NUMBERS = numeric_table().drop(columns="tags").to_numpy()


def assert_survives(model, X, folder):
    save_model(model, folder)
    loaded = load_model(folder)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(answers_of(loaded, X), answers_of(model, X))


@pytest.mark.parametrize("name", [name for name in LEARNERS if name != "mlknn"])
def test_every_learner_is_saved_loaded_and_served(tmp_path, name):
    (target,) = LEARNERS[name].tasks
    model = classifier_for(name, {"scaling": "standard", "cut_for": "micro_f1"})
    assert_survives(model.fit(DATA.X, TARGETS[target]), DATA.X_test, tmp_path)
    answers = mlflow.pyfunc.load_model(str(tmp_path)).predict(DATA.X_test)
    names = np.array(model.schema_.label_names)
    expected = [set(names[chosen]) for chosen in answers_of(model, DATA.X_test)[0]]
    assert list(map(set, answers["labels"])) == expected
    assert "skops==" in (tmp_path / "requirements.txt").read_text()


@pytest.mark.parametrize("X", [NUMBERS, NUMBERS * (NUMBERS > 1.3)], ids=["dense", "sparse"])
@pytest.mark.parametrize("base", ["svm", "knn", RidgeClassifier()], ids=str)
def test_every_base_survives(tmp_path, X, base):
    assert_survives(CalibratedLabelRanking(base).fit(X, NUMBERS[:, :2] > 0), X, tmp_path)


def test_only_ml_knn_can_explain(tmp_path):
    with pytest.raises(InputError, match="allow_explain needs"):
        save_model(LearnerClassifier().fit(DATA.X, DATA.Y), tmp_path, allow_explain=True)


def test_a_type_that_is_not_on_our_list_is_not_loaded():
    with pytest.raises(TypeError, match="Untrusted"):
        from_bytes(skops.io.dumps(FunctionTransformer(numeric_table)))


@pytest.mark.parametrize(
    ("field", "value"),
    [("children_left", 0), ("children_right", 10_000), ("feature", 6), ("feature", -5)],
)
def test_a_tree_with_a_wrong_index_is_refused(field, value):
    model = DecisionTreeClassifier().fit(NUMBERS, NUMBERS[:, 0] > 0)
    getattr(model.tree_, field)[0] = value
    with pytest.raises(ValueError, match="a tree points"):
        from_bytes(to_bytes(model)[0])


def test_an_svm_with_missing_vectors_is_refused():
    model = SVC().fit(NUMBERS, NUMBERS[:, 0] > 0)
    model.support_vectors_ = model.support_vectors_[:3]
    with pytest.raises(ValueError, match="SVM"):
        from_bytes(to_bytes(model)[0])
