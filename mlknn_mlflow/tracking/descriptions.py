"""The Markdown on a parent run's page and on a registered version's."""

import json
import math
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from mlknn_mlflow.data import Dataset
from mlknn_mlflow.report.page import PAGE
from mlknn_mlflow.report.text import number, printable, shortened
from mlknn_mlflow.schema import Column, Schema
from mlknn_mlflow.tracking.result import TuneResult
from mlknn_mlflow.tracking.store import without_passwords
from mlknn_mlflow.tracking.views import MAIN_METRICS, WORKFLOW
from mlknn_mlflow.wording import counted

_MOST_LABELS = 8
_LONGEST_REQUEST = 1_500  # a description holds 5,000 characters
_LONGEST_TEXT = 300
_MOST_NOTES = 12
_MADE_UP: dict[str, Any] = {"number": 0, "boolean": False, "text": "some text"}


def describe_run(result: TuneResult, summary: Sequence[str], notes: Sequence[str]) -> str:
    name, version, alias, reason = result.registration
    registered = f"Registered as {_as_text(name)} version {version}, {alias}."
    return "\n\n".join(
        [
            *summary,
            f"{registered if version else 'Logged, but not registered.'} {_as_text(reason)}",
            f"[Compare the trials]({result.page('').removeprefix('/')}) · {_report_link(result)}",
            "**How the data was read**",
            "\n".join(f"- {_as_text(note, most_written=300)}" for note in notes[:_MOST_NOTES]),
        ]
    )


def describe_version(result: TuneResult, data: Dataset) -> str:
    schema = result.model.schema_
    kinds = Counter(column.kind for column in schema.features)
    labels = [_as_text(name, 30, 100) for name in schema.label_names[:_MOST_LABELS]]
    labels += ["…"] * (len(schema.label_names) > _MOST_LABELS)
    scores = [
        f"- {name}: {number(result.test.get(name, math.nan))} ({number(result.cv[name])})"
        for name in dict.fromkeys([result.objective, *MAIN_METRICS])
    ]
    serve = f"mlflow models serve -m {shlex.quote(result.model_uri)} --env-manager local -p 5001"
    return "\n\n".join(
        [
            f"**Model.** {result.ranked[0].description}. {_report_link(result)}",
            f"**Data.** {_as_text(data.name, 80)}: {data.n_rows:,} training rows, "
            f"{data.n_test_rows:,} test rows, {counted(len(schema.features), 'feature')} "
            f"({', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}), "
            f"{counted(len(schema.label_names), 'label')} ({', '.join(labels)}).",
            "**Scores** on the test rows (and cross-validated):",
            "\n".join(scores),
            "**Call it.** With `MLFLOW_TRACKING_URI` set to this store, start the server. Then "
            "send the request, whose values are made up.",
            # Indented blocks have no closing mark that a name could imitate.
            f"    {printable(serve)}",
            "Request:",
            f"    {_request(schema)}",
        ]
    )


def _report_link(result: TuneResult) -> str:
    run = f"#/experiments/{result.experiment_id}/runs/{result.run_id}"
    return f"[Read the report]({run}/artifacts/{PAGE}?{WORKFLOW})"


def _as_text(text: str, most: int = _LONGEST_TEXT, most_written: int = 600) -> str:
    """Character references mean nothing to Markdown, and form no link."""
    shown = printable(shortened(without_passwords(text), most))
    marks = r"[\\`*\[\]<>&|~#!$@]|:(?! )|(?<![^\W_])_|_(?![^\W_])|(?<=www)\."
    written = re.sub(marks, lambda mark: f"&#{ord(mark[0])};", shown)
    return written if len(written) <= most_written else _as_text(text, most // 2, most_written)


def _request(schema: Schema) -> str:
    curl = "curl http://127.0.0.1:5001/invocations -H 'Content-Type: application/json' -d"
    row = {column.name: _made_up(column) for column in schema.features}
    body = {"dataframe_records": [row]} if schema.named else {"inputs": [list(row.values())]}
    written = shlex.quote(json.dumps(body))
    if len(written) <= _LONGEST_REQUEST:
        return f"{curl} {written}"
    value = 0 if all(column.kind == "number" for column in schema.features) else None
    code = f'import json; print(json.dumps({{"inputs": [[{value}] * {len(row)}]}}))'
    return f"python -c {shlex.quote(code)} | {curl} @-"


def _made_up(column: Column) -> Any:
    """A category or a date stays a gap: a real one would come from a training row."""
    return [0] * column.size if column.size else _MADE_UP.get(column.kind)
