"""Addresses in MLflow's UI, from its `#` on."""

from urllib.parse import urlencode

from mlflow.utils.workspace_context import get_request_workspace


def view_page(experiment_id: str, view: str) -> str:
    return _page(f"experiments/{experiment_id}/runs", viewStateShareKey=view)


def run_page(experiment_id: str, run_id: str) -> str:
    return _page(f"experiments/{experiment_id}/runs/{run_id}")


def artifact_page(experiment_id: str, run_id: str, path: str) -> str:
    return _page(f"experiments/{experiment_id}/runs/{run_id}/artifacts/{path}")


def _page(path: str, **query: str) -> str:
    query = {"workflowType": "machine_learning"} | query  # a fresh browser would show traces
    if workspace := get_request_workspace():
        query["workspace"] = workspace
    return f"#/{path}?{urlencode(query)}"
