"""A request with a model's columns and made-up values, and the command that sends it."""

import json
import shlex
from typing import Any

from mlknn_mlflow.schema import Column, Schema

REQUEST_FILE = "request.json"
_LONGEST_REQUEST = 600  # a longer one would bury the page
_CURL = "curl http://127.0.0.1:5001/invocations -H 'Content-Type: application/json' -d"
_MADE_UP: dict[str, Any] = {"number": 0, "boolean": False, "text": "some text"}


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
    """A category or a date stays a gap: a real one would come from a training row."""
    return [0] * column.size if column.size else _MADE_UP.get(column.kind)
