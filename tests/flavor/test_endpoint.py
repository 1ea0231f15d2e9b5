"""A real `mlflow models serve`, for a model of every kind of column."""

import json
from concurrent.futures import ThreadPoolExecutor

import mlflow
import numpy as np
import pytest
import requests

from mlknn_mlflow import MLkNNClassifier, load_dataset, save_model
from tests.support import mixed_table, server

DATA = load_dataset(mixed_table(), "tags")
MODEL = MLkNNClassifier(
    postprocessor="logistic", scaling="standard", blend=0.5, cut_for="micro_f1"
).fit(DATA.X, DATA.Y, DATA.schema)
ROWS = json.loads(DATA.X_test.to_json(orient="records", date_format="iso"))
ROW, NAMES = ROWS[0], DATA.feature_names
MISSPELLED = {name.replace("price", "prize"): cell for name, cell in ROW.items()}

pytestmark = pytest.mark.xdist_group("endpoint")


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served") / "model"
    save_model(MODEL, folder, allow_explain=True)
    store = {"MLFLOW_TRACKING_URI": f"sqlite:///{folder.parent}/mlflow.db"}
    with server("models", "serve", "-m", folder, "--env-manager", "local", env=store) as address:

        def post(payload, status=200, kind="application/json"):
            body = payload if isinstance(payload, str) else json.dumps(payload)
            reply = requests.post(
                f"{address}/invocations", body.encode(), headers={"Content-Type": kind}, timeout=60
            )
            assert reply.status_code == status, reply.text
            content = json.loads(reply.text, parse_constant=pytest.fail)
            return content["predictions" if status == 200 else "message"]

        yield post


def assert_answers_as_the_estimator(answers):
    expected = zip(MODEL.predict(DATA.X_test), MODEL.predict_proba(DATA.X_test), strict=True)
    for answer, (chosen, probabilities) in zip(answers, expected, strict=True):
        by_name = {DATA.label_names[j]: probabilities[j] for j in np.flatnonzero(chosen)}
        assert dict(zip(answer["labels"], answer["scores"], strict=True)) == by_name
        assert answer["scores"] == sorted(answer["scores"], reverse=True)


def split(names):
    return {"columns": names, "data": [[row[name] for name in names] for row in ROWS]}


@pytest.mark.parametrize(
    "payload",
    [
        {"dataframe_records": ROWS},
        {"dataframe_records": [row | {"id": "r1", "tags": "sea"} for row in ROWS]},
        {
            "dataframe_records": [
                {name.upper(): row[name] for name in row} | {"z": 1} for row in ROWS
            ]
        },
        {"dataframe_split": split(NAMES)},
        {"dataframe_split": split(NAMES[::-1])},
        {"dataframe_split": {"data": split(NAMES)["data"]}},
        {"instances": ROWS},
        {"inputs": ROWS},
        {"inputs": {name: [row[name] for row in ROWS] for name in NAMES}},
    ],
)
def test_every_payload_form_is_answered_as_by_the_estimator(post, payload):
    assert_answers_as_the_estimator(post(payload))


def test_csv(post):
    assert_answers_as_the_estimator(post(DATA.X_test.to_csv(index=False), kind="text/csv"))


def test_concurrent_single_rows_get_the_batchs_answers(post):
    with ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(lambda row: post({"inputs": row})[0], ROWS * 4))
    batch = post({"dataframe_records": ROWS * 4})
    for alone, together in zip(answers, batch, strict=True):
        assert alone["labels"] == together["labels"]
        assert alone["scores"] == pytest.approx(together["scores"], abs=1e-9)


def test_whole_numbers_gaps_and_unseen_categories(post):
    def ask(**cells):
        return post({"dataframe_records": [ROW | cells], "params": {"top_k": 4}})

    assert ask(price=140) == ask(price=140.0) != ask(price=90)
    assert ask(price=None) == ask(price=float("nan"))
    assert ask(colour="mauve") == ask(colour="ochre")
    assert len(ask(**dict.fromkeys(NAMES))[0]["labels"]) == 4


@pytest.mark.parametrize("form", ["dataframe_records", "inputs", "instances"])
def test_an_empty_batch_gets_an_empty_answer(post, form):
    assert post({form: []}) == []


def test_top_k_and_threshold_replace_the_models_cut(post):
    def ask(**params):
        return post({"dataframe_records": [ROW], "params": params})[0]

    everything = ask(threshold=0)
    assert sorted(everything["labels"]) == sorted(DATA.label_names)
    assert ask(top_k=3)["labels"] == everything["labels"][:3]
    assert ask(top_k=99) == everything
    assert ask(top_k=3, threshold=1)["labels"] == []


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"dataframe_split": split(NAMES[1:])}, "Missing columns: 'note'"),
        ({"dataframe_split": split([*NAMES, "price"])}, "Repeated columns: 'price'"),
        ({"dataframe_records": [ROW, MISSPELLED]}, "Row 2: Missing columns: 'price'. Did you mean"),
        ({"instances": [MISSPELLED, ROW]}, "Row 1: Missing columns: 'price'"),
        ({"inputs": MISSPELLED}, "Missing columns: 'price'"),
        ({"dataframe_records": [ROW, ROW | {"price": "cheap"}]}, "'price', row 2: 'cheap'"),
        ({"dataframe_records": [ROW | {"price": float("inf")}]}, "'price', row 1"),
        ({"dataframe_records": [ROW | {"price": {"a": 1}}]}, "'price', row 1"),
        ({"dataframe_records": [ROW | {"vector": [1, 2]}]}, "3 numbers"),
        ({"dataframe_records": [ROW | {"day": "soon"}]}, "'day', row 1"),
        ({"inputs": [[1, 2, 3]]}, "3 features"),
        ({"inputs": [[0]] * 100_001}, "at most 100,000 rows"),
        ({"inputs": ROW | {"price": [1, 2]}}, "differ in length"),
        ({"inputs": ROW, "params": {"top_k": 0}}, "top_k must be"),
        ({"inputs": ROW, "params": {"threshold": 1.5}}, "threshold must be"),
    ],
)
def test_a_bad_request_gets_400_with_its_cause(post, payload, cause):
    assert cause in post(payload, status=400)


def test_neighbours_come_only_when_asked_for(post):
    assert post({"inputs": ROW})[0].keys() == {"labels", "scores"}
    neighbors = post({"inputs": ROW, "params": {"explain": True}})[0]["neighbors"]
    distances, indices = MODEL.kneighbors(DATA.X_test[:1])
    assert [row["distance"] for row in neighbors] == distances[0].tolist()
    assert [row["id"] for row in neighbors] == [str(index) for index in indices[0]]
    nearest = np.flatnonzero(DATA.Y[indices[0, 0]])
    assert neighbors[0]["labels"] == [DATA.label_names[label] for label in nearest]


def test_neighbours_stay_hidden_unless_the_owner_allows_them(tmp_path):
    save_model(MODEL, tmp_path)
    answers = mlflow.pyfunc.load_model(str(tmp_path)).predict(ROWS, {"explain": True})
    assert answers.columns.tolist() == ["labels", "scores"]
