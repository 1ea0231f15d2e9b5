import mlflow
import numpy as np
import pytest
from mlflow.exceptions import MlflowException
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from mlknn_mlflow import InputError, MLkNNClassifier, load_model, log_model, save_model
from tests.support import TAGS, mixed_table, numeric_table

NUMBERS = numeric_table(160).drop(columns="tags")
MIXED = mixed_table()[["note", "colour", "price"]]
Y = mixed_table()["tags"].str.get_dummies()[TAGS]
BY_COLUMN = make_column_transformer(
    (TfidfVectorizer(), "note"),
    (OneHotEncoder(handle_unknown="ignore"), ["colour"]),
    (make_pipeline(SimpleImputer(), StandardScaler()), ["price"]),
)


def label_sets(chosen):
    return [set(TAGS[row == 1]) for row in chosen]


@pytest.mark.parametrize(
    ("steps", "X"),
    [
        ([StandardScaler(), PCA(3)], NUMBERS),
        (["passthrough", FunctionTransformer(np.tanh)], NUMBERS.to_numpy()),
        ([BY_COLUMN], MIXED),
        ([TfidfVectorizer()], MIXED["note"].tolist()),
        ([], NUMBERS),
    ],
)
def test_a_pipeline_is_loaded_and_served_as_it_was_fitted(tmp_path, steps, X):
    pipeline = make_pipeline(*steps, MLkNNClassifier()).fit(X, Y)
    save_model(pipeline, tmp_path)
    loaded = load_model(tmp_path)
    assert isinstance(loaded, Pipeline)
    np.testing.assert_array_equal(loaded.predict_proba(X), pipeline.predict_proba(X))
    answers = mlflow.pyfunc.load_model(str(tmp_path)).predict(X)
    assert list(map(set, answers["labels"])) == label_sets(pipeline.predict(X))


def test_a_logged_pipeline_matches_columns_by_name(store):
    pipeline = make_pipeline(BY_COLUMN, MLkNNClassifier()).fit(MIXED, Y)
    info = log_model(pipeline, input_example=MIXED[:20])
    assert "skops==" in mlflow.artifacts.load_text(f"{info.artifact_path}/requirements.txt")
    served = mlflow.pyfunc.load_model(info.model_uri)
    records = MIXED.iloc[:, ::-1].astype(object).where(MIXED.notna(), None).to_dict("records")
    assert list(map(set, served.predict(records)["labels"])) == label_sets(pipeline.predict(MIXED))
    assert served.predict([]).empty
    with pytest.raises(MlflowException, match="Missing columns: 'price'"):
        served.predict(MIXED.drop(columns="price"))
    with pytest.raises(MlflowException, match="refuses these rows"):
        served.predict(MIXED.assign(price="dear"))


def test_foreign_code_is_refused_when_saving(tmp_path):
    pipeline = make_pipeline(FunctionTransformer(lambda X: X), MLkNNClassifier()).fit(NUMBERS, Y)
    with pytest.raises(InputError, match=r"cannot store .*lambda"):
        save_model(pipeline, tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_a_pipeline_must_end_in_our_classifier(tmp_path):
    with pytest.raises(InputError, match="not a Ridge"):
        save_model(make_pipeline(StandardScaler(), Ridge()).fit(NUMBERS, Y), tmp_path)
