import json
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest

from mlknn_mlflow import InputError, load_dataset, tune
from tests.support import children, numeric_table

DATA = load_dataset(numeric_table(), "tags")


def test_a_search_resumes_while_another_experiment_is_set(store, monkeypatch):
    # Both are put back afterwards; MLflow has no way to unset an experiment.
    monkeypatch.setattr("mlflow.tracking.fluent._active_experiment_id", None)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "0")
    first = tune(DATA, 1, folds=2, run_name="mine")
    other = mlflow.set_experiment("other").experiment_id
    longer = tune(DATA, 3, resume=first.run_id)
    assert len(longer.trials) == 3
    assert store.get_run(first.run_id).info.run_name == "mine"
    assert store.search_logged_models([other]) == []
    assert mlflow.start_run().info.experiment_id == other


def test_a_search_with_hundreds_of_named_labels_resumes(store):
    random = np.random.default_rng(0)
    labels = pd.DataFrame(random.random((60, 400)) < 0.3).add_prefix("a long name of a label ")
    labels.astype(int).join(numeric_table(60)[["a", "b"]]).to_csv("t.csv", index=False)
    first = tune("t.csv", 1, folds=2, labels=list(labels), k=3, postprocessor="half")
    assert tune(resume=first.run_id).cv == first.cv


@pytest.mark.parametrize("for_good", [False, True])
def test_a_search_resumes_after_a_trial_was_deleted(store, for_good):
    first = tune(DATA, 4, folds=2)
    store.delete_run(children(store, first.run_id)[0].info.run_id)
    if for_good:
        command = [sys.executable, "-m", "mlflow", "gc", "--backend-store-uri", store.tracking_uri]
        subprocess.run(command, check=True)
    assert sorted(tune(DATA, 6, resume=first.run_id).trials.index) == list(range(6))
    numbers = [int(run.data.tags["trial"]) for run in children(store, first.run_id)]
    assert numbers == list(range(0 if for_good else 1, 6))


def test_other_data_is_named_and_data_in_memory_is_asked_for(store):
    numeric_table(seed=1).to_csv("t.csv", index=False)
    run_id = tune(DATA, 1, folds=2).run_id
    with pytest.raises(InputError, match=r"the data was DataFrame, not t\.csv"):
        tune("t.csv", resume=run_id)
    with pytest.raises(InputError, match="Give the data"):
        tune(resume=run_id)


def test_a_resumed_search_can_allow_explaining_and_list_its_columns(store):
    run_id = tune(DATA, 1, folds=2, model_name="m").run_id
    tune(DATA, resume=run_id, allow_explain=True, column_signature=True)
    assert tune(DATA, resume=run_id).registration.version == "2"
    served = mlflow.pyfunc.load_model("models:/m@champion")
    assert served.metadata.get_input_schema().input_names() == DATA.feature_names
    request = json.loads(mlflow.artifacts.load_text(f"runs:/{run_id}/request.json"))
    assert "neighbors" in served.predict(request["dataframe_records"], {"explain": True})


def test_an_approximate_narrowed_search_works_on_the_file_store(store, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "files").as_uri())
    first = tune(DATA, 1, folds=2, k="5:9", search="approximate")
    params = mlflow.get_run(tune(DATA, 2, resume=first.run_id).run_id).data.params
    assert (params["search"], params["search_k"]) == ("approximate", "5:9")
