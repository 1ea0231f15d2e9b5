"""Build links to MLflow's UI, and update a run's description without losing the user's edits."""

import re
from urllib.parse import urlencode
from zlib import crc32

from mlflow import MlflowClient
from mlflow.utils.workspace_context import get_request_workspace

NOTE_TAG = "mlflow.note.content"
_LONGEST_NOTE = 8_000
_CHECKSUM_COMMENT = re.compile(r"<!-- mlknn ([0-9a-f ]*) -->")


def view_page(experiment_id: str, view: str) -> str:
    return _page(f"experiments/{experiment_id}/runs", viewStateShareKey=view)


def run_page(experiment_id: str, run_id: str) -> str:
    return _page(f"experiments/{experiment_id}/runs/{run_id}")


def artifact_page(experiment_id: str, run_id: str, path: str) -> str:
    return _page(f"experiments/{experiment_id}/runs/{run_id}/artifacts/{path}")


def _page(path: str, **query: str) -> str:
    # Without `workflowType`, MLflow opens its Traces page on a first visit.
    query = {"workflowType": "machine_learning"} | query
    if workspace := get_request_workspace():
        query["workspace"] = workspace
    return f"#/{path}?{urlencode(query)}"


def write_note(client: MlflowClient, run_id: str, text: str) -> None:
    """Replace the lines of a run's description that this package wrote, and keep all others.

    A hidden HTML comment holds a checksum of each line that this package wrote.
    """
    user_text = _users_text(client.get_run(run_id).data.tags.get(NOTE_TAG, ""))
    lines = text.splitlines()
    while lines and len(_joined(lines, user_text)) > _LONGEST_NOTE:
        lines.pop()
    client.set_tag(run_id, NOTE_TAG, _joined(lines, user_text) if lines else user_text)


def _joined(lines: list[str], user_text: str) -> str:
    digests = " ".join(map(_digest, filter(None, lines)))
    return "\n\n".join(filter(None, ["\n".join(lines), user_text, f"<!-- mlknn {digests} -->"]))


def _users_text(note: str) -> str:
    written = " ".join(_CHECKSUM_COMMENT.findall(note)).split()
    lines = _CHECKSUM_COMMENT.sub("", note).splitlines()
    return "\n".join(line for line in lines if _digest(line) not in written).strip("\n")


def _digest(line: str) -> str:
    return f"{crc32(line.encode(errors='replace')):08x}"
