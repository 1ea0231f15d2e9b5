"""Read JSON Lines, or one JSON array of objects."""

import json
import re
from typing import Any

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.frames import records_frame
from mlknn_mlflow.schema.table import Table, column_names, numbered

# Truncated text may end in half of an emoji, which is not a valid character.
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))", re.IGNORECASE)


def read_json(text: str) -> Table:
    text = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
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
    frame = records_frame(list(records.values()), numbered(list(records), unit))
    names = column_names(frame.columns)
    return Table.of(frame.set_axis(names, axis=1))


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(f"Line {first_line} is nested too deeply to be a row.") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {first_line + error.lineno - 1} is not valid JSON ({error.msg}).\n"
            "Put one complete JSON object on each line."
        ) from None
