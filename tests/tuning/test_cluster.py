"""Searches on a real Dask scheduler and real worker processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream

from mlknn_mlflow import InputError, load_dataset, tune
from mlknn_mlflow.errors import ClusterError
from mlknn_mlflow.tuning.cluster import connection, workers
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.settings import Settings
from mlknn_mlflow.tuning.trials import CrossValidated
from mlknn_mlflow.tuning.workspace import Workspace
from tests.scorers.test_learned import questions
from tests.support import children, free_port, mixed_table, mlknn, numeric_table

pytestmark = pytest.mark.xdist_group("cluster")

DATA = load_dataset(mixed_table(), "tags")
# Whatever a worker tried to log there would fail, and with it the search.
NO_MLFLOW = {"MLFLOW_TRACKING_URI": "unusable://"}
WITHOUT_PACKAGE = "import sys; sys.modules['mlknn_mlflow'] = None"


class Dask(ExitStack):
    def __init__(self):
        super().__init__()
        self.address, self.workers = f"tcp://127.0.0.1:{free_port()}", {}
        local = "127.0.0.1:0"
        self.scheduler = self._start(
            "scheduler", "--host", self.address, "--no-dashboard", "--dashboard-address", local
        )
        self.client = Client(self.address, set_as_default=False, timeout=60)
        self.callback(self.client.close, timeout=1)

    def add_workers(self, *names, threads=1, preload=None):
        for name in names:
            self.workers[name] = self._start(
                *("worker", self.address, "--name", name, "--nthreads", str(threads)),
                *("--host", "127.0.0.1", "--no-nanny", "--no-dashboard"),
                *("--dashboard-address", "127.0.0.1:0"),
                *(("--preload", preload) if preload else ()),
            )
        while not set(names) <= set(self.names()):
            assert all(self.workers[name].poll() is None for name in names)
            time.sleep(0.1)

    def names(self):
        return [facts["name"] for facts in connection.workers_of(self.client).values()]

    def _start(self, *arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments], env=os.environ | NO_MLFLOW
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process


@pytest.fixture
def dask():
    with Dask() as dask:
        yield dask


@pytest.fixture(scope="module")
def staffed():
    with Dask() as dask:
        dask.add_workers("ann")
        dask.add_workers("bob", threads=2)
        yield dask


def finished(client, data=DATA, each_trial=lambda search: None, **settings):
    search = Search(data, Settings(**settings))
    with search.on_cluster(client):
        for _ in search.run():
            each_trial(search)
        return search, *search.refit(search.board.winner())[:2]


def assert_scores_are_the_local_ones(search):
    local = Workspace(search.validation, cache_bytes=0)
    for trial in search.trials:
        model = search.classifier(trial.learner, trial.params)
        folds = [None] if trial.sample else range(len(search.validation.folds))
        expected = CrossValidated.of([local.score_fold(model, fold) for fold in folds]).mean
        assert trial.scores.mean == pytest.approx(expected, rel=1e-12, nan_ok=True)


def test_scores_are_the_local_ones_and_the_data_travels_once(staffed):
    client, uploads = staffed.client, set()

    def note_uploads(search):
        uploads.update(key for key in client.who_has() if key.startswith("Workspace"))

    search, *_ = finished(client, DATA, note_uploads, trials=24, learners="mlknn,binary_relevance")
    assert len({repr(trial.params) for trial in search.trials}) == 24
    assert_scores_are_the_local_ones(search)
    assert len(uploads) == 1
    again, *_ = finished(client, trials=24, learners="mlknn,binary_relevance")
    assert [trial.params for trial in again.trials] == [trial.params for trial in search.trials]
    deadline = time.monotonic() + 20
    while left_behind := list(client.who_has()):
        assert time.monotonic() < deadline, left_behind
        time.sleep(0.1)


@pytest.mark.parametrize("method", ["exact", "approximate"])
def test_graphs_of_large_data_are_found_in_chunks(staffed, monkeypatch, method):
    monkeypatch.setattr(Search, "_workers_per_fold", lambda self: 2)
    data = load_dataset(numeric_table(40_000), "tags")
    settings = {"trials": 4, "folds": 3, "space": "paper", "search": method}
    with get_task_stream(staffed.client) as stream:
        search, model, tested = finished(staffed.client, data, **settings, narrowing={"k": "5:9"})
    chunks = [task for task in stream.data if "run_chunk" in task["key"]]
    # Each fit has two graphs. Only exact ones can be shared between the two finalists.
    n_fits = (1 if method == "exact" else 2) * len(search.validation.folds) + 1
    assert len(chunks) == 2 * n_fits
    assert {task["status"] for task in chunks} == {"OK"}
    assert [bool(trial.sample) for trial in search.trials] == [True, True, False, False]
    assert (model.neighbor_recall_ < 1) == (method == "approximate")
    assert_scores_are_the_local_ones(search)
    local_tested = Search(data, search.settings).refit(search.board.winner())[1]
    np.testing.assert_array_equal(tested.decisions, local_tested.decisions)


def test_a_worker_finds_the_graphs_of_its_fold_once_and_keeps_them(staffed):
    def count_graphs():
        from mlknn_mlflow.neighbors import NeighborIndex

        original, NeighborIndex.graphs = NeighborIndex.leave_one_out, []

        def counted(index, *arguments):
            NeighborIndex.graphs.append(original)
            return original(index, *arguments)

        NeighborIndex.leave_one_out = counted

    def stop_counting():
        from mlknn_mlflow.neighbors import NeighborIndex

        NeighborIndex.leave_one_out = NeighborIndex.graphs[0]
        return len(NeighborIndex.graphs)

    def drop_spare_replicas(search):
        time.sleep(0.1)  # the open tasks end, and no longer hold on to their data
        staffed.client.amm.run_once()

    staffed.client.run(count_graphs)
    with get_task_stream(staffed.client) as stream:
        finished(staffed.client, DATA, drop_spare_replicas, trials=20, folds=2, space="paper")
    assert sorted(staffed.client.run(stop_counting).values()) == [3, 3 + 1]  # distances, and refit
    folds = [task for task in stream.data if task["key"].startswith("mlknn")]
    assert {step["action"] for task in folds for step in task["startstops"]} == {"compute"}


def test_a_point_that_fails_on_a_worker_fails_only_its_trial(staffed):
    data = load_dataset(questions(200), "tags")
    narrowing = {"partner": "trees", "blend": "0,0.5"}
    search, *_ = finished(staffed.client, data, trials=3, narrowing=narrowing)
    assert [trial.error is None for trial in search.trials] == [True, False, False]
    assert "needs a column of numbers" in search.trials[1].error


def test_the_command_logs_and_registers_from_the_driver(staffed, store):
    done = mlknn("tune", "yeast", "--trials", 6, "--scheduler", staffed.address, "--json")
    result = json.loads(done.stdout)
    assert [run.info.status for run in children(store, result["run_id"])] == ["FINISHED"] * 6
    assert result["alias"] == "champion"
    imported = staffed.client.run(lambda: "mlflow" in sys.modules)
    assert list(imported.values()) == [False, False]


def test_killed_workers_cost_no_trial(dask, caplog):
    dask.add_workers("ann", "bob")

    def meddle(search):
        if len(search.trials) == 5:
            dask.workers["ann"].kill()
        elif len(search.trials) == 20:  # now no copy of the data is left
            dask.workers["bob"].kill()
            dask.add_workers("bare", preload=WITHOUT_PACKAGE)
            dask.add_workers("cy")

    search, *_ = finished(dask.client, each_trial=meddle, trials=45)
    assert sorted(dask.names()) == ["bare", "cy"]
    assert "worker bare at" in caplog.text
    assert [trial.error for trial in search.trials] == [None] * 45
    assert_scores_are_the_local_ones(search)


def test_a_paused_worker_gives_up_its_tasks(dask, monkeypatch):
    def pause(dask_worker):
        if dask_worker.name == "ann":
            dask_worker.memory_manager.memory_pause_fraction = 1e-9

    def meddle(search):
        if len(search.trials) == 2:
            dask.client.run(pause)

    monkeypatch.setattr(workers, "_SECONDS_PAUSED", 1)
    dask.add_workers("ann", "bob")
    search, *_ = finished(dask.client, each_trial=meddle, trials=40)
    assert [trial.error for trial in search.trials] == [None] * 40
    states = [facts["status"] for facts in connection.workers_of(dask.client).values()]
    assert sorted(states) == ["paused", "running"]


def test_past_the_deadline_one_finalist_will_do(staffed):
    search = Search(load_dataset(numeric_table(26_000), "tags"), Settings(space="paper", folds=2))
    with search.on_cluster(staffed.client):
        list(search.run(deadline=0))
        tested = search.refit(search.board.winner())[1]
    assert [trial.sample for trial in search.trials].count(None) == 1
    assert len(search.trials) < 20
    assert tested.candidates.n_rows == len(search.data.Y_test)


@pytest.mark.parametrize(
    ("victim", "message"), [("worker", "no workers left"), ("scheduler", "stopped answering")]
)
def test_a_search_outlives_its_cluster(dask, store, monkeypatch, victim, message):
    monkeypatch.setattr(workers, "_SECONDS_WITHOUT_WORKERS", 1)
    dask.add_workers("ann")

    def meddle(search):
        if len(search.trials) == 3:
            (dask.scheduler if victim == "scheduler" else dask.workers["ann"]).kill()

    with pytest.raises(ClusterError, match=message) as failure:
        tune(DATA, 30, client=dask.address, on_progress=meddle)
    run_id = failure.value.__notes__[0].split()[-1]
    assert len(tune(DATA, resume=run_id).trials) == len(children(store, run_id)) == 30


def test_a_cluster_that_cannot_work_is_named_before_any_run(dask, store, monkeypatch):
    monkeypatch.setattr(connection, "_SECONDS_FOR_FIRST_WORKER", 0.1)
    with pytest.raises(InputError, match=f"{dask.address} has no workers"):
        tune(DATA, client=dask.client)
    dask.add_workers("bare", preload=WITHOUT_PACKAGE)
    with pytest.raises(InputError, match=r"worker bare at tcp://\S+ cannot import mlknn_mlflow"):
        tune(DATA, client=dask.client)
    assert store.search_runs(["0"]) == []


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:{}", "tcp://127.0.0.1:port", "ftp://127.0.0.1:{}"]
)
def test_an_unreachable_scheduler_is_named(store, address):
    address = address.format(free_port())
    with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
        tune(DATA, client=address)


def test_an_adaptive_cluster_grows_from_no_workers(store):
    options = {"dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp://", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1)

        def dawdle(search):  # long enough for an idle worker to be retired
            time.sleep(0.2)

        assert len(tune(DATA, 2, folds=2, client=client, on_progress=dawdle).trials) == 2
