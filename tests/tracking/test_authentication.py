"""Two users of a real server with basic authentication and its own artifact store."""

import mlflow
import pytest
from mlflow.server.auth.client import AuthServiceClient

from mlknn_mlflow import InputError, load_dataset, promote, tune
from tests.support import numeric_table, server

DATA = load_dataset(numeric_table(), "tags")
PASSWORD = "only-for-this-test"


@pytest.fixture
def address(store, tmp_path, monkeypatch):
    (tmp_path / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = READ\nadmin_username = admin\n"
        f"database_uri = sqlite:///{tmp_path}/auth.db\nadmin_password = {PASSWORD}\n"
        "auth_cache_ttl_seconds = 600\n"
    )
    env = {"MLFLOW_AUTH_CONFIG_PATH": "auth.ini", "MLFLOW_FLASK_SERVER_SECRET_KEY": PASSWORD * 2}
    options = ("--app-name", "basic-auth", "--backend-store-uri", store.tracking_uri)
    options += ("--serve-artifacts", "--artifacts-destination", tmp_path / "served")
    with server("server", *options, "--workers", 1, env=env) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
        yield address


def test_a_second_user_is_told_at_once_and_can_go_on(address, monkeypatch):
    def become(user):
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)

    def stop(search):
        if search.trials:
            raise KeyboardInterrupt

    client, users = mlflow.MlflowClient(), AuthServiceClient(address)
    become("admin")
    users.create_user("bob", PASSWORD)
    tune(DATA, 1, folds=2, experiment="first", model_name="shared")

    become("bob")
    with pytest.raises(InputError, match="cannot add versions to the model 'shared'"):
        tune(DATA, experiment="bob", model_name="shared")
    assert client.get_experiment_by_name("bob") is None
    with pytest.raises(KeyboardInterrupt) as stopped:
        tune(DATA, 1, folds=2, experiment="bob", model_name="draft", on_progress=stop)
    run_id = stopped.value.__notes__[0].split()[-1]
    assert [model.name for model in client.search_registered_models()] == ["shared"]

    become("admin")
    users.grant_user_permission("bob", "registered_model", "shared", "EDIT")
    become("bob")
    result = tune(DATA, resume=run_id, model_name="shared")
    assert (result.model_uri, result.contest.outcome) == ("models:/shared/2", "tie")
    assert client.get_run(run_id).info.artifact_uri.startswith("mlflow-artifacts:")
    assert promote(result.model_uri).alias == "champion"
