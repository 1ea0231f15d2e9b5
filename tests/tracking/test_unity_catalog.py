"""MLflow's own client for Unity Catalog, in front of a stand-in for the service."""

from threading import Thread

import mlflow
import pytest

from mlknn_mlflow import InputError, load_dataset, promote, retrain, tune
from tests.support import numeric_table
from tests.tracking.unity_catalog import UnityCatalog

DATA = load_dataset(numeric_table(), "tags")
NAME = "main.ml.tags"


@pytest.fixture
def catalog(store, monkeypatch):
    with UnityCatalog() as catalog:
        Thread(target=catalog.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("DATABRICKS_HOST", catalog.address)
        monkeypatch.setenv("DATABRICKS_TOKEN", "made-up")
        monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")  # which might look for other hosts
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        monkeypatch.delenv("DATABRICKS_CONFIG_PROFILE", raising=False)
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
        yield catalog
        catalog.shutdown()


def test_a_models_life(catalog):
    first = tune(DATA, 1, folds=2, model_name=NAME)
    assert tune(DATA, resume=first.run_id).model_uri == first.model_uri == f"models:/{NAME}/1"
    assert retrain(f"models:/{NAME}@champion", DATA, promote="never").contest.outcome == "tie"
    promote(f"models:/{NAME}/latest")
    assert list(catalog.versions) == [NAME]
    assert catalog.aliases[NAME] == {"champion": "2", "previous": "1"}
    served = mlflow.pyfunc.load_model(f"models:/{NAME}@champion")
    assert served.metadata.get_input_schema().input_names() == DATA.feature_names
    assert len(served.predict(numeric_table(3))) == 3


def test_a_name_is_checked_before_any_run_unless_it_is_not_needed(catalog, store):
    for name, message in [(None, "three levels"), ("main.typo.tags", "no such schema")]:
        with pytest.raises(InputError, match=message):
            tune(DATA, model_name=name)
    assert store.search_runs(["0"]) == []
    assert tune(DATA, 1, folds=2, register=False).registration.version is None
