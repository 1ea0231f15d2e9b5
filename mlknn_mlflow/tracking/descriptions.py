"""Write the Markdown descriptions of a parent run and of a registered version."""

import json
import math
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from textwrap import indent
from typing import Any

from mlflow.entities import RunInfo

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.report.page import PAGE, Report
from mlknn_mlflow.report.search import MAIN_METRICS
from mlknn_mlflow.schema import Column, Schema
from mlknn_mlflow.tracking.pages import artifact_page, run_page, view_page
from mlknn_mlflow.tracking.plan import IN_MEMORY
from mlknn_mlflow.tracking.reports import WINNERS_PAGE
from mlknn_mlflow.tracking.result import TuneResult
from mlknn_mlflow.tracking.store import without_passwords
from mlknn_mlflow.tracking.views import SEARCHES_VIEW
from mlknn_mlflow.wording import counted, number, printable, shortened

_MOST_NAMES = 8
_LONGEST_TEXT = 300

REQUEST_FILE = "request.json"
_LONGEST_REQUEST = 600  # A longer sample request would fill the page.
_CURL = "curl http://127.0.0.1:5001/invocations -H 'Content-Type: application/json' -d"
_MADE_UP: dict[str, Any] = {"number": 0, "boolean": False, "text": "some text"}


def describe_unfinished(run: RunInfo, source: str) -> str:
    """Describe an unfinished search. This is written first, in case the process is killed."""
    command = f"mlknn tune --resume {run.run_id}"
    if source in IN_MEMORY:
        command = f'tune(data, resume="{run.run_id}")'
    return f"This search has not finished. If it was stopped, continue it with `{command}`."


def describe_run(result: TuneResult, report: Report, winner_run: str) -> str:
    """Describe a finished search with only the result and links, because the UI folds long text."""
    text = _result_and_links(
        result, report, artifact_page(result.experiment_id, result.run_id, PAGE)
    )
    if winner_run == result.run_id:
        return text
    link = run_page(result.experiment_id, winner_run)
    return (
        f"{text} · This winner has [a run of its own]({link}); "
        "the scores below are the first winner's."
    )


def describe_later_run(result: TuneResult, report: Report, winner_run: str) -> str:
    address = artifact_page(result.experiment_id, winner_run, WINNERS_PAGE)
    return _result_and_links(result, report, address)


def _result_and_links(result: TuneResult, report: Report, report_address: str) -> str:
    links = {
        "Read the report": report_address,
        "Compare the trials": view_page(result.experiment_id, result.run_id),
        "All searches": view_page(result.experiment_id, SEARCHES_VIEW),
    }
    row = " · ".join(f"[{text}]({address})" for text, address in links.items())
    return f"**{_headline(result)}** {as_markdown_text(report.summary[0])}  \n{row}"


def describe_version(result: TuneResult, report: Report, data: Dataset, winner_run: str) -> str:
    """Describe a version. The table of versions shows the start of this text unrendered."""
    schema, experiment = result.model.schema_, result.experiment_id
    kinds = Counter(column.kind for column in schema.features)
    columns = _names(schema.feature_names) if schema.named else "without names, in order"
    scores = [
        f"{name} {number(result.test.get(name, math.nan))} ({number(result.cv[name])})"
        for name in dict.fromkeys([result.objective, *MAIN_METRICS])
    ]
    serve = (
        f"mlflow models serve -m {shlex.quote(str(result.model_uri))} --env-manager local -p 5001"
    )
    return "\n\n".join(
        [
            f"{_headline(result)} {as_markdown_text(result.registration.reason, 500, 700)}",
            f"**Model.** {as_markdown_text(report.summary[0])} "
            f"[Read the report]({artifact_page(experiment, winner_run, WINNERS_PAGE)})",
            f"**Scores** on the test rows (and cross-validated): {', '.join(scores)}.",
            f"**Data.** {as_markdown_text(data.name, 80, 200)}: {data.n_rows:,} training rows, "
            f"{data.n_test_rows:,} test rows, "
            f"{counted(len(schema.label_names), 'label')} ({_names(schema.label_names)}).",
            f"**Columns.** {', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}: "
            f"{columns}. [This request]({artifact_page(experiment, winner_run, REQUEST_FILE)}) "
            "has them all, with made-up values.",
            "**Call it.** With `MLFLOW_TRACKING_URI` set to this store, start the server:",
            # Indented code blocks have no closing mark that a user's name could imitate.
            f"    {printable(serve)}",
            "Then send the request:",
            indent(request_command(schema, winner_run), "    "),
        ]
    )


def _headline(result: TuneResult) -> str:
    rows, scores = ("Test", result.test) if result.test else ("Cross-validated", result.cv)
    _, version, alias, _ = result.registration
    outcome = f"version {version}, registered as {alias}" if version else "not registered"
    return f"{rows} {result.objective} {number(scores[result.objective])}; {outcome}."


def _names(names: Sequence[str]) -> str:
    shown = ", ".join(as_markdown_text(name, 40, 80) for name in names[:_MOST_NAMES])
    rest = len(names) - _MOST_NAMES
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def as_markdown_text(text: str, most: int = _LONGEST_TEXT, most_written: int = 600) -> str:
    """Escape text with character references, so that it forms no Markdown and no link."""
    shown = printable(shortened(without_passwords(text), most))
    marks = r"[\\`*\[\]<>&|~#!$@]|:(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=www)\."
    written = re.sub(marks, lambda mark: f"&#{ord(mark[0])};", shown)
    return (
        written if len(written) <= most_written else as_markdown_text(text, most // 2, most_written)
    )


def request_body(schema: Schema) -> dict[str, Any]:
    row = {column.name: _made_up(column) for column in schema.features}
    return {"dataframe_records": [row]} if schema.named else {"inputs": [list(row.values())]}


def request_command(schema: Schema, run_id: str) -> str:
    written = shlex.quote(json.dumps(request_body(schema)))
    if len(written) <= _LONGEST_REQUEST:
        return f"{_CURL} {written}"
    download = f"mlflow artifacts download -r {run_id} -a {REQUEST_FILE} -d ."
    return f"{download}\n{_CURL} @{REQUEST_FILE}"


def _made_up(column: Column) -> Any:
    """Invent a sample value. Categories and dates stay empty, so no training row is shown."""
    return [0] * column.size if column.size else _MADE_UP.get(column.kind)
