"""Real processes, stopped by real signals, on SQLite and on a team's server."""

import json
import re
import shutil
import signal
import sys
import time
from pathlib import Path
from subprocess import PIPE, Popen

import mlflow
import pytest

from mlknn_mlflow import InputError, load_dataset, tune
from tests.support import children, free_port, mlknn, numeric_table, postgres, server

OPTIONS = ("t.csv", "--labels", "tags", "--seed", "2", "--space", "paper", "--folds", "3")
DATA = load_dataset(numeric_table(), "tags")


@pytest.fixture(autouse=True)
def table(store):
    numeric_table().to_csv("t.csv", index=False)


def start(*options):
    command = [sys.executable, "-m", "mlknn_mlflow", "tune", *OPTIONS, *map(str, options)]
    return Popen(command, stdout=PIPE, stderr=PIPE, text=True)


def parent_after(client, trials, process, experiment="0"):
    """Wait until so many trials are stored, and give their parent's id."""
    deadline = time.monotonic() + 200
    while len(runs := client.search_runs([experiment], "status = 'FINISHED'")) < trials:
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return runs[0].data.tags["mlflow.parentRunId"]


def finished_points(client, run_id):
    runs = children(client, run_id)
    assert "RUNNING" not in {run.info.status for run in runs}
    return [(run.data.params, run.data.metrics) for run in runs if run.info.status == "FINISHED"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_search_keeps_its_trials_and_says_how_to_go_on(store, stop):
    process = start("--trials", 1400)
    run_id = parent_after(store, 3, process)
    process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]

    assert process.returncode == 130
    assert f"mlknn tune t.csv --resume {run_id}" in errors
    assert store.get_run(run_id).info.status == "KILLED"
    assert len(finished_points(store, run_id)) == len(children(store, run_id)) >= 3
    assert store.search_registered_models() == []
    assert f"mlknn tune --resume {run_id}" in store.get_run(run_id).data.tags["mlflow.note.content"]


def test_the_command_to_go_on_names_a_learner_of_ones_own(store):
    learners = "mlknn,sklearn.naive_bayes:GaussianNB"
    process = start("--trials", 1400, "--learners", learners)
    run_id = parent_after(store, 1, process)
    process.terminate()
    assert f"t.csv --learners {learners} --resume {run_id}" in process.communicate(timeout=60)[1]


def test_a_killed_search_resumes_to_what_it_would_have_been(store):
    process = start("--trials", 60)
    run_id = parent_after(store, 13, process)
    process.kill()
    process.communicate()
    store.create_run("0", tags={"mlflow.parentRunId": run_id, "trial": "59"})  # half-written

    for data in ([], ["t.csv"]):
        assert json.loads(mlknn("tune", *data, "--resume", run_id, "--json").stdout)["test"]
    assert len(store.search_model_versions()) == 1
    assert store.get_run(run_id).info.status == "FINISHED"
    whole = tune("t.csv", 60, seed=2, space="paper", folds=3, labels="tags")
    assert finished_points(store, run_id) == finished_points(store, whole.run_id)


def test_more_trials_extend_a_finished_search(store):
    first = tune(DATA, 1)
    longer = tune(DATA, 8, resume=first.run_id)
    assert len(finished_points(store, first.run_id)) == 8
    assert longer.cv["micro_f1"] > first.cv["micro_f1"]
    parent = store.get_run(first.run_id).data
    assert parent.metrics["test/micro_f1"] == first.test["micro_f1"]
    assert parent.params["best_of_8/k"] == str(longer.best_params["k"])
    assert longer.registration.version == "2"


def test_other_data_or_settings_are_refused_by_name(store):
    run_id = tune(DATA, 1, k="5:20").run_id
    for data, settings, message in [
        (DATA, {"folds": 3}, "folds was 5, not 3"),
        (DATA, {"k": range(5, 22)}, "k was 5:20, not 5:21"),
        (DATA, {"distance": "cosine"}, "distance was not narrowed"),
        (load_dataset(numeric_table(seed=1), "tags"), {}, "the training rows differ"),
    ]:
        with pytest.raises(InputError, match=message):
            tune(data, resume=run_id, **settings)
    with pytest.raises(InputError, match="not the parent run"):
        tune(DATA, resume=children(store, run_id)[0].info.run_id)
    assert store.get_run(run_id).info.status == "FINISHED"


def test_a_timeout_still_registers_the_best_so_far(store):
    result = tune(DATA, 100_000, timeout=0.01)
    assert 1 <= len(finished_points(store, result.run_id)) == len(result.ranked) < 100
    assert result.registration.alias == "champion"


def test_a_logging_error_ends_the_search(store):
    def spoil(search):
        if len(search.trials) == 2:
            store.delete_experiment(store.get_experiment_by_name("doomed").experiment_id)

    with pytest.raises(mlflow.MlflowException, match="active"):
        tune(DATA, 50, experiment="doomed", on_progress=spoil)
    assert store.search_model_versions() == []


def assert_four_searches_share_the_store():
    options = ("--trials", 6, "--json", "--experiment", "four", "--model-name", "four")
    processes = [start(*options, "--k", k) for k in (1, 7, 30, 90)]
    outputs = [process.communicate(timeout=280) for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    results = [json.loads(output) for output, _ in outputs]
    client = mlflow.MlflowClient()
    assert [len(finished_points(client, result["run_id"])) for result in results] == [6] * 4
    # They took turns: only one met no champion, and each other that won had beaten one.
    crowned = [result for result in results if result["alias"] == "champion"]
    outcomes = sorted(result["contest"]["outcome"] for result in crowned)
    assert outcomes == ["better"] * (len(crowned) - 1) + ["none"]
    best = max(crowned, key=lambda result: result["test"]["micro_f1"])
    assert client.get_model_version_by_alias("four", "champion").run_id == best["run_id"]


def test_four_searches_at_once_on_a_new_sqlite_file(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/new.db")
    assert_four_searches_share_the_store()


def test_an_unreachable_server_is_reported_first_without_its_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:s3cret@127.0.0.1:{free_port()}")
    errors = mlknn("tune", "missing.csv", status=2).stderr
    assert re.search(r"http://me:\*\*\*@127.0.0.1:\d+ does not answer", errors)


@pytest.mark.skipif(not shutil.which("pg_ctl"), reason="needs PostgreSQL's pg_ctl on PATH")
def test_a_teams_server(monkeypatch):
    port = free_port()
    with postgres() as database:
        options = ("server", "--backend-store-uri", database, "--workers", 1)
        options += ("--artifacts-destination", Path("artifacts").absolute())
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:s3cret@127.0.0.1:{port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "8")  # a busy machine restarts slowly
        client = mlflow.MlflowClient()
        with server(*options, port=port):
            survivor = start("--trials", 40)
            run_id = parent_after(client, 3, survivor)
        with server(*options, port=port):
            shown = "".join(survivor.communicate(timeout=200))
            assert survivor.returncode == 0, shown
            assert len({str(point) for point in finished_points(client, run_id)}) == 40
            stored = b"".join(p.read_bytes() for p in Path("artifacts").rglob("*") if p.is_file())
            assert b"format_version" in stored
            records = f"{client.get_run(run_id)} {client.search_model_versions()}"
            assert "s3cret" not in shown + records + str(stored)
            assert_four_searches_share_the_store()

            monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
            experiment = client.create_experiment("abandoned")
            abandoned = start("--trials", 1400, "--experiment", "abandoned")
            run_id = parent_after(client, 2, abandoned, experiment)
        errors = abandoned.communicate(timeout=100)[1]
        assert abandoned.returncode == 2
        assert "has stopped answering" in errors
        assert f"--resume {run_id}" in errors
        assert "s3cret" not in errors
