"""A registered model through `mlflow.pyfunc.spark_udf`, on a real local Spark."""

import shutil
from pathlib import Path

import mlflow
import numpy as np
import pytest

from mlknn_mlflow import MLkNNClassifier, load_dataset, log_model
from tests.support import mixed_table

sql = pytest.importorskip("pyspark.sql", reason="needs the spark extra")
pytestmark = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.skipif(not shutil.which("java"), reason="needs Java"),
]
ANSWER = "struct<labels:array<string>,scores:array<double>>"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("spark"))
        session = (
            sql.SparkSession.builder.master("local[1]")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.session.timeZone", "UTC")
            .config("spark.sql.execution.arrow.maxRecordsPerBatch", "13")
            .getOrCreate()
        )
    yield session
    session.stop()


def registered(model, **options):
    log_model(model, registered_model_name="tagger", **options)
    return "models:/tagger/1"


def assert_same_answers(frame, answer, local):
    rows = [row.answer for row in frame.select(answer.alias("answer")).collect()]
    assert any(row.labels for row in rows)
    assert [row.labels for row in rows] == local["labels"].tolist()
    for row, scores in zip(rows, local["scores"], strict=True):
        assert row.scores == pytest.approx(scores, abs=1e-11)


@pytest.mark.parametrize("allow_explain", [False, True])
def test_every_kind_of_column_gets_the_local_answers(spark, store, allow_explain):
    data = load_dataset(mixed_table(), "tags")
    model = MLkNNClassifier(scaling="standard", blend=0.5, cut_for="micro_f1")
    uri = registered(model.fit(data.X, data.Y, data.schema), allow_explain=allow_explain)
    table = mixed_table(40, seed=1)
    table.to_parquet("new.parquet", coerce_timestamps="us")
    frame = spark.read.parquet(str(Path("new.parquet").absolute()))
    local = mlflow.pyfunc.load_model(uri)

    tag = mlflow.pyfunc.spark_udf(spark, uri)
    assert_same_answers(
        frame, tag(sql.functions.struct(*frame.columns[::-1])), local.predict(table)
    )
    assert_same_answers(frame, tag(*data.feature_names), local.predict(table))

    best = mlflow.pyfunc.spark_udf(spark, uri, ANSWER, params={"top_k": 1})
    expected = local.predict(table, {"top_k": 1})
    assert_same_answers(frame, best(sql.functions.struct(*frame.columns)), expected)


def test_a_model_of_bare_arrays_takes_one_array_column(spark, store):
    X = np.random.default_rng(0).normal(size=(90, 5))
    uri = registered(MLkNNClassifier().fit(X[:60], X[:60, :3] > 0.5))
    X[60] = np.nan  # Spark's null, as a batch's first row
    cells = [[None], *([row] for row in X[61:].tolist())]
    frame = spark.createDataFrame(cells, "features array<double>")
    local = mlflow.pyfunc.load_model(uri).predict(X[60:])
    assert [] in local["labels"].tolist()
    assert_same_answers(frame, mlflow.pyfunc.spark_udf(spark, uri)("features"), local)
