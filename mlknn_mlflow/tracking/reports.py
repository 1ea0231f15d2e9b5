"""A report as artifacts of a run."""

import tempfile
import warnings
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from mlknn_mlflow.report.page import Report


def log_report(
    client: MlflowClient, run_id: str, report: Report, prefix: str = ""
) -> dict[str, str]:
    """Log the page, plots and tables. Return the text of the first two, by file name."""
    files = {prefix + name: text for name, text in report.files().items()}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        client.log_artifacts(run_id, folder)
    for name, table in report.tables.items():
        _log_table(client, run_id, table, f"{prefix}{name}.json")
    return files


def _log_table(client: MlflowClient, run_id: str, table: pd.DataFrame, name: str) -> None:
    """`log_table` would append to the table of an earlier report on this run."""
    if any(file.path == name for file in client.list_artifacts(run_id)):
        client.log_text(run_id, table.to_json(orient="split", index=False), name)
    else:
        # MLflow 3.19 calls pandas in a deprecated way, which our users can do nothing about.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            client.log_table(run_id, table, name)
