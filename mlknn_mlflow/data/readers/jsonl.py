"""JSON Lines, or one JSON array of objects."""

import json
import re
from typing import Any

import pandas as pd

from mlknn_mlflow.data.table import Table, column_names, numbered
from mlknn_mlflow.errors import InputError


def read_json(text: str) -> Table:
    if re.match(r"\s*\[\s*[{\]]", text):
        unit, records = "row", dict(enumerate(_parse(text, 1), start=1))
    else:
        lines = enumerate(text.split("\n"), start=1)
        unit, records = "line", {n: _parse(line, n) for n, line in lines if line.strip()}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(
                f"{unit.title()} {number} is not a JSON object.\n"
                'Write each row as {"column": value, ...}.'
            )
    # As objects, since long ids beside a gap would lose their last digits as floats.
    rows = list(map(_flattened, records.values()))
    frame = pd.DataFrame(rows, index=numbered(list(records), unit), dtype=object)
    names = column_names(frame.columns)
    return Table(names, frame.set_axis(names, axis=1).apply(_narrowed))


def _narrowed(values: pd.Series) -> pd.Series:
    return values if values.isna().any() else values.infer_objects()


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {first_line + error.lineno - 1} is not valid JSON ({error.msg}).\n"
            "Put one complete JSON object on each line."
        ) from None


def _flattened(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_flattened(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat
