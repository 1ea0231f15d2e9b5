"""What the pages of runs, logged models and versions are drawn from."""

import json
import re
import shutil

import mlflow
import pytest

from mlknn_mlflow import InputError, load_dataset, tune
from tests.support import children, numeric_table

DATA = load_dataset(numeric_table(), "tags")
NOTE = "mlflow.note.content"


def test_each_version_of_an_extended_search_keeps_what_is_its_own(store):
    first = tune(DATA, 1, folds=2, model_name="m")
    note = store.get_run(first.run_id).data.tags[NOTE]
    store.set_tag(first.run_id, NOTE, f"Ask Ann.\n{note}\n\n    her table")
    mine = store.get_model_version("m", "1").description + "\n\nIn production."
    store.update_model_version("m", "1", mine)
    tune(DATA, resume=first.run_id)
    longer = tune(DATA, 6, resume=first.run_id)
    again = tune(DATA, resume=store.get_model_version("m", "2").run_id)
    assert (again.run_id, again.registration.version) == (first.run_id, "2")

    for number, result in enumerate((first, longer), start=1):
        version = store.get_model_version("m", number)
        run = store.get_run(version.run_id).data
        model = store.get_logged_model(version.source.removeprefix("models:/"))
        for params in (run.params, model.params):
            assert params.items() >= {k: str(v) for k, v in result.best_params.items()}.items()
        scores = {f"{rows}/micro_f1": getattr(result, rows)["micro_f1"] for rows in ("test", "cv")}
        assert run.metrics.items() >= scores.items()
        metrics = {metric.key: metric for metric in model.metrics}
        assert len(metrics) == len(model.metrics)
        assert {key: metrics[key].value for key in scores} == scores
        assert len({metrics[key].dataset_digest for key in scores} - {None}) == 2
        assert not any(key.startswith("progress") for key in metrics)
        assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "m", "version": number}]
        link = re.search(r"runs/(\w+)/artifacts/(.*?report.html)", version.description)
        report = mlflow.artifacts.load_text(f"runs:/{link[1]}/{link[2]}")
        assert f"Best of {len(result.ranked)} trial" in report

    assert store.get_model_version("m", "1").description == mine
    note = store.get_run(first.run_id).data.tags[NOTE]
    assert re.findall(r"Best of \d|Ask Ann|    her table|not finished", note) == [
        "Best of 6",
        "Ask Ann",
        "    her table",
    ]


def test_a_version_from_an_earlier_release_keeps_its_report(store):
    run_id = tune(DATA, 1, folds=2, model_name="m").run_id
    shutil.rmtree(f"mlruns/0/{run_id}/artifacts/winner")
    store.update_model_version("m", "1", f"[Read](#/runs/{run_id}/artifacts/report.html)")
    tune(DATA, 6, resume=run_id)
    path = store.get_model_version("m", "1").description.partition("/artifacts/")[2][:-1]
    assert "Best of 1 trial" in mlflow.artifacts.load_text(f"runs:/{run_id}/{path}")


def test_searches_trials_and_versions_can_be_told_apart(store):
    first, second = (tune(DATA, 3, folds=2, model_name="m") for _ in range(2))
    view = json.loads(store.get_experiment("0").tags["mlflow.sharedViewState.searches"])
    searches = store.search_runs(["0"], json.loads(view["state"])["searchFilter"])
    assert [run.info.run_name for run in searches] == ["tune data #2", "tune data"]

    classic, *others = children(store, first.run_id)
    assert classic.info.run_name.startswith("#0 classic ML-kNN")
    assert classic.data.params.items() >= {"blend": "0.0", "vote_weights": "uniform"}.items()
    assert len({run.info.run_name for run in others}) == 2
    assert f"{first.run_id}/artifacts/report.html" in classic.data.tags[NOTE]

    version, score = store.get_model_version("m", "2"), f"{second.test['micro_f1']:.4f}"
    assert version.tags["test_micro_f1"] == score
    assert version.description.startswith(
        f"Test micro_f1 {score}; version 2, registered as challenger. It is not clearly better"
    )
    assert "a, b, c, d, e, f" in version.description


@pytest.mark.parametrize("name", ["why?", "me@home", "no#1", 'it\'s "a"', ".", "prompt"])
def test_a_name_that_cannot_work_is_refused_before_any_run(store, name):
    store.create_prompt("prompt")
    with pytest.raises(InputError, match="model name"):
        tune(DATA, model_name=name)
    assert store.search_runs(["0"]) == store.search_registered_models() == []


def test_an_unusual_name_that_is_accepted_works(store):
    name = "it's 100% 山, %41"
    tune(DATA, 1, folds=2, model_name=name)
    assert tune(DATA, 1, folds=2, model_name=name).contest.outcome == "tie"


def test_links_name_the_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_ENABLE_WORKSPACES", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/teams.db")
    mlflow.create_workspace("team-a")
    monkeypatch.setenv("MLFLOW_WORKSPACE", "team-a")
    result = tune(DATA, 1, folds=2, experiment="e", model_name="m")
    client = mlflow.MlflowClient()
    texts = (
        client.get_run(result.run_id).data.tags[NOTE],
        client.get_model_version("m", 1).description,
    )
    links = [result.page(""), *re.findall(r"\]\((#.*?)\)", "".join(texts))]
    assert len(links) == 6
    assert all(link.endswith("&workspace=team-a") for link in links)
