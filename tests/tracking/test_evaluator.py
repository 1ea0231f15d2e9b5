import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.metrics import MetricValue
from mlflow.models import EvaluationResult, MetricThreshold, make_metric
from sklearn.ensemble import RandomForestClassifier

from mlknn_mlflow import MLkNNClassifier, load_dataset, log_model
from mlknn_mlflow.metrics.table import evaluation_of, metrics_of
from tests.support import answers_of, mixed_table

NAMES = ["C++", "café", "sea", "山"]
RANDOM = np.random.default_rng(0)
Y = (RANDOM.random((60, 4)) < 0.4).astype(int)
SCORES = 0.3 * Y + 0.7 * RANDOM.random(Y.shape)
CHOSEN = (SCORES > 0.5).astype(int)
X = RANDOM.random((60, 2))


def as_lists(matrix, names=NAMES):
    return [[names[label] for label in np.flatnonzero(row)] for row in matrix]


def expected(truth, chosen, scores=None):
    return pytest.approx(metrics_of(evaluation_of(truth, chosen, scores)))


def evaluate(model=None, data=X, targets=Y, **options):
    return mlflow.models.evaluate(model, data, targets=targets, model_type="multilabel", **options)


TABLE = pd.DataFrame({"x": X[:, 0], "tags": as_lists(Y)})


def test_a_random_forest_on_yeast_scores_as_its_own_predictions_do(store, data_dir):
    data = load_dataset("yeast")
    forest = RandomForestClassifier(5, random_state=0).fit(data.X, data.Y)
    logged = mlflow.sklearn.log_model(
        forest, name="forest", pip_requirements=[], serialization_format="cloudpickle"
    )
    result = evaluate(logged.model_uri, data.X_test, data.Y_test)
    scores = np.column_stack([table[:, 1] for table in forest.predict_proba(data.X_test)])
    assert len(result.metrics) == 29
    assert result.metrics == expected(data.Y_test, forest.predict(data.X_test), scores)
    assert store.get_run(result.run_id).data.metrics == result.metrics
    assert len(store.get_metric_history(result.run_id, "micro_f1")) == 1


def test_our_flavor_is_judged_on_raw_columns_and_on_labels_it_never_saw(store):
    table = mixed_table(seed=1).drop(columns=["id", "vector"])
    data = load_dataset(table, "tags")
    model = MLkNNClassifier().fit(data.X, data.Y, data.schema)
    tags = as_lists(data.Y_test, data.label_names)
    tags[0].append("new")
    result = evaluate(log_model(model).model_uri, data.X_test.assign(tags=tags), "tags")
    truth, chosen, scores = (
        np.pad(part, ((0, 0), (0, 1)), constant_values=filler)
        for part, filler in zip(
            (data.Y_test, *answers_of(model, data.X_test)), (0, 0, -9), strict=False
        )
    )
    truth[0, -1] = 1
    assert result.metrics == expected(truth, chosen, scores)
    assert result.tables["per_label"]["label"].tolist() == [*data.label_names, "new"]


OUTPUTS = {
    "indicators": (CHOSEN, None),
    "probabilities": (SCORES, SCORES),
    "decision values": (SCORES - 0.5, SCORES),
    "a pair": ((CHOSEN, SCORES), SCORES),
    "label lists": (as_lists(CHOSEN), None),
    "joined labels": (["|".join(row) for row in as_lists(CHOSEN)], None),
    "named columns": (pd.DataFrame(SCORES, columns=NAMES).iloc[:, ::-1], SCORES),
    "dicts": ([dict(zip(NAMES, row, strict=True)) for row in SCORES], SCORES),
    "an endpoint's answer": (
        pd.DataFrame({"labels": as_lists(CHOSEN), "scores": [r[r > 0.5] for r in SCORES]}),
        None,
    ),
}


@pytest.mark.parametrize(("output", "scores"), OUTPUTS.values(), ids=OUTPUTS)
def test_a_function_may_answer_in_any_form(store, output, scores):
    config = {"label_names": NAMES}
    assert evaluate(lambda rows: output, TABLE, "tags").metrics == expected(Y, CHOSEN, scores)
    assert evaluate(lambda rows: output, evaluator_config=config).metrics == expected(
        Y, CHOSEN, scores
    )


def test_a_pyfunc_may_answer_with_label_numbers(store):
    class Tagger(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return [np.flatnonzero(row > 0.5).tolist() for row in model_input]

    logged = mlflow.pyfunc.log_model(name="tagger", python_model=Tagger(), pip_requirements=[])
    assert evaluate(logged.model_uri, SCORES).metrics == expected(Y, CHOSEN)


def test_a_static_table_needs_no_model(store):
    table = TABLE.assign(said=as_lists(CHOSEN), odds=list(SCORES))
    plain = evaluate(None, table, "tags", predictions="said")
    assert plain.metrics == expected(Y, CHOSEN)
    assert store.get_run(plain.run_id).data.metrics == plain.metrics
    assert set(plain.artifacts) == {"report", "per_label", "per_label_plot"}
    config = {"scores": "odds", "label_names": NAMES, "threshold": 0.7}
    scored = evaluate(None, table, "tags", predictions="said", evaluator_config=config)
    assert scored.metrics == expected(Y, SCORES > 0.7, SCORES)
    scored.save("saved")
    loaded = EvaluationResult.load("saved").artifacts
    assert loaded["per_label"].content["label"].tolist() == NAMES
    assert loaded["calibration"].content.startswith("<svg")


def test_extra_metrics_get_what_they_name(store):
    functions = {
        "surplus": lambda predictions, targets: (predictions - targets).sum(),
        "twice": lambda metrics, x: 2 * metrics["surplus"].aggregate_results["surplus"] + x[0],
        "top": lambda scores: MetricValue(aggregate_results={"max": scores.max()}),
        "named": lambda *, label_names, **kwargs: len(label_names),
        "older": lambda frame, builtin: len(frame["target"]) + builtin["micro_f1"],
    }
    extras = [make_metric(eval_fn=f, name=n, greater_is_better=True) for n, f in functions.items()]
    config = {"label_names": NAMES, "metric_prefix": "val/"}
    options = {"extra_metrics": extras, "evaluator_config": config}
    found = evaluate(lambda rows: SCORES, TABLE, "tags", **options).metrics
    assert found["val/surplus"] == (CHOSEN - Y).sum()
    assert found["val/twice"] == 2 * (CHOSEN - Y).sum() + X[0, 0]
    assert found["val/top/max"] == SCORES.max()
    assert found["val/named"] == len(NAMES)
    assert found["val/older"] == 60 + found["val/micro_f1"]


def test_results_can_be_validated_against_a_baseline(store):
    good, bad = evaluate(lambda rows: CHOSEN), evaluate(lambda rows: 1 - CHOSEN)
    rule = {"micro_f1": MetricThreshold(min_absolute_change=0.1, greater_is_better=True)}
    mlflow.validate_evaluation_results(rule, good, bad)
    with pytest.raises(MlflowException, match="micro_f1"):
        mlflow.validate_evaluation_results(rule, bad, good)


@pytest.mark.parametrize(
    ("output", "targets", "message"),
    [
        (CHOSEN[:, :3], Y, "4 labels, but targets or predictions have 3 columns"),
        (CHOSEN[:9], Y, "60 targets but 9 answers"),
        (SCORES * np.nan, Y, "NaN"),
        (SCORES[:, 0], Y, "one score per row"),
        (CHOSEN, SCORES, "targets must be 0/1"),
        (CHOSEN, None, "needs targets"),
        (as_lists(CHOSEN[:, :3]), Y, "label_names"),
    ],
)
def test_mistakes_are_named(store, output, targets, message):
    with pytest.raises(MlflowException, match=message):
        evaluate(lambda rows: output, targets=targets)


def test_other_evaluations_are_left_alone_and_import_nothing_heavy():
    code = """
import sys
from mlflow.models import list_evaluators
assert "multilabel" in list_evaluators()
from mlknn_mlflow.tracking.evaluator import MultiLabelEvaluator as Ours
assert not any(Ours.can_evaluate(model_type=kind) for kind in ("classifier", "regressor", None))
assert not {"numba", "optuna"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
