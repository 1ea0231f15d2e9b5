"""Bring the state that an earlier release stored up to the current format, a step at a time."""

from typing import Any

import pandas as pd

from mlknn_mlflow.features.dates import PARTS
from mlknn_mlflow.schema.categories import fragile_codes
from mlknn_mlflow.schema.id_names import is_named_like_key
from mlknn_mlflow.schema.identity import key_hashes

State = dict[str, Any]


def migrate(state: State) -> None:
    for step in (_to_format_2, _to_format_3)[state["format_version"] - 1 :]:
        step(state)


def _to_format_2(state: State) -> None:
    if state["learner"] == "mlknn":
        state["scorer"]["index"] = {"approximation": None}


def _to_format_3(state: State) -> None:
    for schema in (
        state["schema"],
        *([state["pipeline"]["schema"]] if "pipeline" in state else []),
    ):
        label_column = schema.pop("label_column")
        schema["tag_columns"] = [label_column] if label_column else []
        for column in schema["features"]:
            column["thousands"] = column["decimal"] is not None  # so these models read 1,234
    categories = [column for column in state["schema"]["features"] if column["kind"] == "category"]
    learned = [column for column in state["encoder"]["columns"] if column["kind"] == "category"]
    for column, encoding in zip(categories, learned, strict=True):
        column["codes"] = fragile_codes(encoding["levels"])
    for encoding in state["encoder"]["columns"]:
        if encoding["kind"] == "date":
            encoding |= {"parts": list(PARTS), "span": None}
    first_id = next(iter(state["schema"]["id_columns"]), "")
    has_keys = is_named_like_key(first_id) and state["row_ids"]
    state["schema"]["key_column"] = first_id if has_keys else None
    keys = key_hashes(pd.Series(state["row_ids"])) if has_keys else None
    state["training_rows"] = {"content": state.pop("fingerprints"), "salts": None, "keys": keys}
    state["recipe"] = None
    if state["learner"] == "mlknn":
        state["scorer"]["groups"] = None
