"""A row's answer depends on that row alone: not on its batch, its file or the form of a request."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import requests
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import load_model

from mlknn_mlflow import MLkNNClassifier, save_model
from mlknn_mlflow.data import load_whole, read_rows
from mlknn_mlflow.flavor.answers import answer
from mlknn_mlflow.readers import decoding
from tests.support import server

pytestmark = pytest.mark.xdist_group("same answer")

TRAINING = {
    "branch": ["007", "012", "12", "1.10", "1.1", "A1"],
    "region": ["NA", "None", "EU", "true", ""],
    "price": ["1.200", "2,5", "30", "1.234,5", ""],
    "size": ["0.5", "1.25", "2.5", "-3"],
    "day": ["13/01/2024", "01/02/2024", "02/01/2024"],
    "note": ["007 was on the beach today", "none of it, said she", 'a "quoted" word\nand a line'],
}
LATER = {
    "branch": ["7", "0007", "9"],
    "region": ["TRUE", "null"],
    "price": ["1.250", "2.5", "NA", "€3"],
    "size": ["1.250", "2,5", "1e3", "50%", ""],
    "day": ["2024-03-04", "9999-12-31", "2024-03-04T05:06:07.123456789", "05/06/2024  10:00", ""],
    "note": ["007", "None", "1.10", ""],
}
ROWS = st.fixed_dictionaries(
    {name: st.sampled_from(TRAINING[name] + LATER[name]) for name in LATER}
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("same"), np.random.default_rng(0)
    table = pd.DataFrame({name: random.choice(cells, 300) for name, cells in TRAINING.items()})
    # Every cell has its own tag, so that any cell that is misread changes the answer.
    tags = [
        [f"{name}{TRAINING[name].index(row[name])}" for name in table]
        for _, row in table.iterrows()
    ]
    table.assign(tags=list(map("|".join, tags))).to_csv(folder / "t.csv", sep=";", index=False)
    data = load_whole(folder / "t.csv", "tags")
    model = MLkNNClassifier(postprocessor="half", scaling="standard", blend=0.5)
    save_model(model.fit(data.X, data.Y, data.schema), folder / "model")
    return folder


@pytest.fixture(scope="module")
def served(folder):
    return load_model(str(folder / "model"))


@pytest.fixture(scope="module")
def post(folder):
    arguments = "models", "serve", "-m", folder / "model", "--env-manager", "local"
    with server(*arguments, env={"MLFLOW_TRACKING_URI": f"sqlite:///{folder}/m.db"}) as address:

        def post(body, status=200):
            kind = "text/csv" if isinstance(body, str) else "application/json"
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
            reply = requests.post(f"{address}/invocations", data, headers={"Content-Type": kind})
            assert reply.status_code == status, reply.text
            return reply.json()["predictions" if status == 200 else "message"]

        yield post


def plain(answers):
    rows = answers.to_dict("records") if isinstance(answers, pd.DataFrame) else answers
    return [pytest.approx(dict(zip(row["labels"], row["scores"], strict=True))) for row in rows]


def exact(answers):
    return [each.expected for each in plain(answers)]


def from_file(model, path):
    return pd.concat(answer(model, X).as_lists() for X, _ in read_rows(path, model.schema_))


@settings(max_examples=15, phases=[Phase.generate])
@given(rows=st.lists(ROWS, min_size=1, max_size=6))
def test_a_row_gets_one_answer_however_it_arrives(folder, served, post, rows):
    model, table = served.get_raw_model(), pd.DataFrame(rows, columns=list(LATER))
    alone = [exact(served.predict([row]))[0] for row in rows]
    shouted = table.rename(columns=str.upper).assign(extra="x").iloc[:, ::-1]

    for batch in (rows, table, shouted, table.to_dict("list"), table.to_numpy().tolist()):
        assert plain(served.predict(batch)) == alone
    assert plain(answer(model, pa.Table.from_pandas(shouted)).as_lists()) == alone

    for body in (
        {"dataframe_records": shouted.to_dict("records")},
        {"dataframe_split": table.to_dict("split")},
        {"instances": rows},
        {"inputs": rows},
        {"inputs": table.to_dict("list")},
        {"inputs": table.to_numpy().tolist()},
        shouted.to_csv(index=False),
    ):
        assert plain(post(body)) == alone
    assert [plain(post(table[i : i + 1].to_csv(index=False)))[0] for i in table.index] == alone

    table.to_json(folder / "new.jsonl", orient="records", lines=True)
    table.to_parquet(folder / "new.parquet")
    shouted.to_csv(folder / "new.csv", index=False)
    for name in ("new.jsonl", "new.parquet", "new.csv"):
        assert plain(from_file(model, folder / name)) == alone

    pd.concat([table] * 40).to_csv(folder / "large.csv", sep=";", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "BLOCK_BYTES", 1500)
        assert plain(from_file(model, folder / "large.csv")) == alone * 40


ROW = {name: cells[0] for name, cells in TRAINING.items()}


def test_the_answers_follow_the_spelling(post):
    for name in ("branch", "region"):
        table = pd.DataFrame([ROW | {name: cell} for cell in TRAINING[name]])
        for position, row in enumerate(post(table.to_csv(index=False))):
            assert f"{name}{position}" in row["labels"]


def test_a_code_that_came_as_a_number_is_restored_or_refused(served):
    assert plain(served.predict([ROW | {"branch": 7}])) == exact(served.predict([ROW]))
    for number in (12, 1.1):
        with pytest.raises(MlflowException, match="more than one code"):
            served.predict([ROW | {"branch": number}])


@pytest.mark.parametrize("form", ["dataframe_records", "instances", "inputs"])
def test_a_missing_key_is_refused_alone_and_in_a_batch(post, form):
    short = {name: cell for name, cell in ROW.items() if name != "size"}
    for rows in ([short], [ROW, short]):
        assert f"Row {len(rows)}: Missing columns: 'size'" in post({form: rows}, status=400)


def test_a_number_that_the_schema_leaves_open_is_refused_alone_and_in_a_batch(post):
    for rows in ([], [ROW | {"size": "2,5"}]):
        message = post({"inputs": [*rows, ROW | {"size": "1,250"}]}, status=400)
        assert "decimal comma or a thousands separator" in message


def test_a_csv_request_without_rows_gets_no_answers(post):
    assert post(",".join(ROW) + "\n") == []
