import json
import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import mlflow
import numpy as np
import optuna
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.model_selection import cross_val_score

from mlknn_mlflow import MLkNNClassifier, load_dataset, multilabel_metrics, scorer, tune
from mlknn_mlflow.data import stratified_folds
from tests.support import mixed_table, numeric_table

DATA = load_dataset(numeric_table(), "tags")


def artifacts(run_id):
    return Path(mlflow.get_run(run_id).info.artifact_uri.removeprefix("file://"))


def page_of(run_id):
    return BeautifulSoup((artifacts(run_id) / "report.html").read_text("utf-8"), "html.parser")


def rows_named(page, name):
    rows = ([cell.text for cell in row("td")] for row in page("tr"))
    return [row[1:] for row in rows if row[:1] == [name]]


def test_the_report_sets_the_winner_beside_its_rivals(store):
    result = tune(DATA, trials=3, k="3:5", space="paper")  # classic ML-kNN is no trial
    folds = stratified_folds(DATA.Y, 5, seed=0)
    classic = cross_val_score(
        MLkNNClassifier(), DATA.X, DATA.Y, cv=folds, scoring=scorer("micro_f1")
    )
    common = []
    for train, held in folds:
        counts, chosen = DATA.Y[train].sum(axis=0), np.zeros_like(DATA.Y[held])
        chosen[:, np.argsort(-counts, kind="stable")[: round(counts.sum() / len(train))]] = 1
        common.append(multilabel_metrics(DATA.Y[held], chosen)["micro_f1"])
    compared, (tested, interval) = rows_named(page_of(result.run_id), "micro_f1")
    assert compared == [
        f"{v:.4f}" for v in (result.cv["micro_f1"], classic.mean(), np.mean(common))
    ]
    low, high = map(float, interval.split(" to "))
    assert low < float(tested) == round(result.test["micro_f1"], 4) < high


def test_an_extended_search_continues_its_chart_and_replaces_its_report(store):
    result = tune(DATA, trials=5, resume=tune(DATA, trials=3, objective="hamming_loss").run_id)
    losses = result.trials["hamming_loss"].sort_index()
    for key, values in (("hamming_loss", losses), ("best_hamming_loss", losses.cummin())):
        history = store.get_metric_history(result.run_id, f"progress/{key}")
        assert sorted((point.step, point.value) for point in history) == list(values.items())
    table = mlflow.load_table("per_label.json", [result.run_id])
    assert table["label"].tolist() == DATA.label_names
    assert table["f1"].mean() == pytest.approx(result.test["macro_f1"])
    assert "Best of 5 trials" in store.get_run(result.run_id).data.tags["mlflow.note.content"]


def test_many_labels_stay_text_and_fit_the_plots(store):
    random = np.random.default_rng(0)
    names = ["<b>bold</b> & co", "</svg>", "$x^2$", "山" * 300, *(f"t{j}" for j in range(996))]
    Y = pd.DataFrame(random.random((150, 1000)) < 1 / np.arange(2, 1002), columns=names)
    result = tune(load_dataset(random.random((150, 3)), Y), trials=1)
    page = page_of(result.run_id)
    assert all(rows_named(page, name) for name in names[:4])
    assert not page.select("script, link, img, [href], [src]")
    plots = {path.stem: ElementTree.parse(path) for path in artifacts(result.run_id).glob("*.svg")}
    assert {"precision_recall", "calibration", "f1_by_support"} < plots.keys()
    texts = [text.text for text in plots["per_label_plot"].findall(".//{*}g/{*}text")]
    assert len(texts) == 30
    assert max(map(len, texts)) <= 36


def test_the_report_opens_with_the_answer_and_lists_the_worst_label_first(store):
    table = numeric_table()
    table.loc[::25, "tags"] += "|rare"
    data = load_dataset(table, "tags")
    result = tune(data, trials=3, folds=2)
    page = page_of(result.run_id)
    gain = result.cv["micro_f1"] - result.trials["micro_f1"][0]
    figures = [figure.text for figure in page.select(".figure strong")]
    assert figures == [f"{result.test['micro_f1']:.4f}", f"{gain:+.4f}", "Champion"]
    assert "1 of 5 labels has fewer than 10 training rows" in page.aside.text
    rows = page.find("summary", string="Every label as a table").parent("tr")[1:]
    cells = [[cell.text for cell in row("td")] for row in rows]
    assert cells[0][:2] == ["rare", str(data.Y[:, data.label_names.index("rare")].sum())]
    assert [row[4] for row in cells] == sorted(row[4] for row in cells)


def test_each_learners_parameters_are_listed_apart(store):
    data = load_dataset(DATA.X, DATA.Y[:, 0])
    result = tune(data, trials=8, folds=2, learners="mlknn,knn", space="paper")
    for learner, trials in result.trials.groupby("learner"):
        ((listed,),) = rows_named(page_of(result.run_id), f"k of {learner}")
        assert set(re.findall(r"(\d+):", listed)) == {f"{k:g}" for k in trials["k"]}


def test_the_study_is_the_users_and_holds_every_trial(store):
    table = numeric_table(300).assign(noise=np.random.default_rng(0).normal(0, 1e6, 300))
    result = tune(table, 40, labels="tags", feature_weights="none", objective="hamming_loss")
    assert len(result.study.trials) == 40
    assert result.study.best_value == result.cv["hamming_loss"]
    assert result.study.best_params.items() <= result.best_params.items()
    assert optuna.importance.get_param_importances(result.study)["scaling"] > 0
    assert (artifacts(result.run_id) / "importance.svg").exists()


@pytest.mark.parametrize("extra_columns", [0, 200])
def test_a_versions_request_can_be_pasted_and_holds_no_training_row(store, extra_columns):
    table = mixed_table().rename(columns={"price": "it's `a` $price"})
    extra = pd.DataFrame(np.random.default_rng(0).random((160, extra_columns))).add_prefix("x")
    result = tune(load_dataset(table.join(extra), "tags"), trials=1, model_name="my model")
    text = store.get_model_version("my model", "1").description
    assert f"{result.test['micro_f1']:.4f}" in text
    assert not {"waves", "green", "2024"} & set(text.replace('"', " ").replace("-", " ").split())
    serve, *request = (line for line in text.splitlines() if line.startswith("    "))
    assert shlex.split(serve)[4] == result.model_uri
    print_body = 'curl() { if [[ $5 = @* ]]; then cat "${5#@}"; else printf %s "$5"; fi >sent; }'
    subprocess.run(["bash", "-ec", "\n".join([print_body, *request])], check=True)
    rows = pd.DataFrame(json.loads(Path("sent").read_text())["dataframe_records"])
    assert len(mlflow.pyfunc.load_model(result.model_uri).predict(rows)) == 1


@pytest.mark.parametrize(
    ("Y", "Y_test", "learners"),
    [
        (DATA.Y, np.zeros_like(DATA.Y_test), "mlknn"),
        (DATA.Y, DATA.Y_test, "mldt,binary_relevance"),
        (DATA.Y[:, 0], DATA.Y_test[:, 0], "mlknn,logistic,knn"),
    ],
    ids=["no test label", "other learners", "two classes"],
)
def test_unusual_searches_get_a_report(store, Y, Y_test, learners):
    data = load_dataset(DATA.X, Y, (DATA.X_test, Y_test))
    result = tune(data, trials=6, folds=2, learners=learners)
    page = page_of(result.run_id)
    assert rows_named(page, "micro_f1")[0][0] == f"{result.cv['micro_f1']:.4f}"
    assert bool(rows_named(page, "learner")) == ("," in learners)
    assert not re.search(r"\bnan\b", str(page))
