"""Migrate the state that an earlier release stored to the current format, one step at a time."""

import io
import re
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from mlknn_mlflow.features.dates import PARTS
from mlknn_mlflow.features.text import term_hashes
from mlknn_mlflow.model.config import ModelConfig
from mlknn_mlflow.schema.categories import fragile_codes
from mlknn_mlflow.schema.identity import key_hashes
from mlknn_mlflow.schema.matching import is_named_like_key
from mlknn_mlflow.scorers.parameters import domains
from mlknn_mlflow.scorers.registry import LEARNERS

State = dict[str, Any]
_MODULE_OF_BINARY_MODEL = b'"mlknn_mlflow.scorers.estimators"'
_EARLIER_MODULES = rb'"mlknn_mlflow\.(estimators\.learners|scorers\.survey)\.binary"'


def migrate(state: State) -> None:
    steps = _to_format_2, _to_format_3, _to_format_4, _to_format_5
    for step in steps[state["format_version"] - 1 :]:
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
            # Models of this format accepted thousands separators, as in 1,234.
            column["thousands"] = column["decimal"] is not None
    categories = [column for column in state["schema"]["features"] if column["kind"] == "category"]
    learned = [column for column in state["encoder"]["columns"] if column["kind"] == "category"]
    for column, encoding in zip(categories, learned, strict=True):
        column["codes"] = fragile_codes(encoding["levels"])
    for encoding in state["encoder"]["columns"]:
        if encoding["kind"] == "text":
            words = {"hashes": term_hashes(encoding.pop("terms")), "idf": encoding.pop("idf")}
            encoding["vocabularies"] = [words]
        if encoding["kind"] == "date":
            encoding |= {"parts": list(PARTS), "span": None}
    first_id = next(iter(state["schema"]["id_columns"]), "")
    has_keys = is_named_like_key(first_id) and state["row_ids"]
    state["schema"]["key_column"] = first_id if has_keys else None
    keys = key_hashes(pd.Series(state["row_ids"])) if has_keys else None
    state["identity"] = {"content": state.pop("fingerprints"), "salts": None, "keys": keys}
    state |= {"recipe": None, "threshold": state.pop("cut"), **_by_scorer(state.pop("scorer"))}
    # Each learner was stored with the parameters of all learners.
    known = {*domains(ModelConfig), *domains(LEARNERS[state["learner"]])}
    state["params"] = {name: value for name, value in state["params"].items() if name in known}


def _to_format_4(state: State) -> None:
    for encoding in state["encoder"]["columns"]:
        if encoding["kind"] == "category":
            encoding["weight"] = 1.0
    # In this format, the learned post-processor had no blend and only one set of votes.
    if state["params"].get("postprocessor") == "learned":
        network = state["scorers"]["postprocessor"]
        network["hidden"] = np.pad(network["hidden"], ((0, 2), (0, 0)))
        state["params"]["blend"] = 0.0
    state["origins"], state["encoder"]["knows_blanks"] = None, True


def _to_format_5(state: State) -> None:
    labels = state["training"]["labels"] if state["training"] else None
    state["record"] = {"labels": labels, "summary": None}


def _by_scorer(whole: State) -> State:
    if "rows" not in whole:
        return {"training": None, "scorers": {"learner": whole}}
    scorers = {name: whole[name] or {} for name in ("postprocessor", "ridge")}
    return {
        "training": {"rows": whole["rows"], "labels": whole["labels"], "groups": None},
        "scorers": scorers | {"neighbors": whole["index"], "votes": {"is_dense": True}},
    }


def with_todays_names(skops_file: bytes) -> bytes:
    """Rename the modules of stored classes.

    A skops file names the module of each class, and `BinaryModel` moved in formats 3 and 5.
    """
    renamed = io.BytesIO()
    with ZipFile(io.BytesIO(skops_file)) as old, ZipFile(renamed, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                content = re.sub(_EARLIER_MODULES, _MODULE_OF_BINARY_MODEL, content)
            new.writestr(name, content)
    return renamed.getvalue()
