"""Log a report as the artifacts of a run."""

import tempfile
import warnings
from pathlib import Path

import mlflow
import pandas as pd
from mlflow import MlflowClient

from mlknn_mlflow.report.page import PAGE, Report
from mlknn_mlflow.tracking.registry import version_of_run

WINNERS_PAGE = f"winner/{PAGE}"
"""The path of a copy of the report, which stays if a resumed search finds a better model."""


def log_report(
    client: MlflowClient, run_id: str, report: Report, prefix: str = ""
) -> dict[str, str]:
    """Log the page, the plots and the tables. Return the page and the plots by file name."""
    files = {prefix + name: text for name, text in report.files().items()}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        client.log_artifacts(run_id, folder)
    for name, table in report.tables.items():
        _log_table(client, run_id, table, f"{prefix}{name}.json")
    return files


def keep_first_report(client: MlflowClient, run_id: str, model_name: str) -> None:
    """Copy the report to `WINNERS_PAGE` before it is replaced. Older releases made no copy."""
    stored = {file.path for file in client.list_artifacts(run_id)}
    if PAGE not in stored or Path(WINNERS_PAGE).parent.name in stored:
        return
    if version := version_of_run(client, model_name, run_id):
        text = client.get_model_version(model_name, version).description or ""
        relinked = text.replace(f"/artifacts/{PAGE}", f"/artifacts/{WINNERS_PAGE}")
        client.update_model_version(model_name, version, relinked)
    client.log_text(run_id, mlflow.artifacts.load_text(f"runs:/{run_id}/{PAGE}"), WINNERS_PAGE)


def _log_table(client: MlflowClient, run_id: str, table: pd.DataFrame, name: str) -> None:
    """Log a table. MLflow's `log_table` would append to the table of an earlier report."""
    if any(file.path == name for file in client.list_artifacts(run_id)):
        client.log_text(run_id, table.to_json(orient="split", index=False), name)
    else:
        # MLflow 3.19 calls pandas in a deprecated way, which users cannot change.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            client.log_table(run_id, table, name)
