"""Read a request's body before MLflow's scoring server loses what the caller wrote.

The server has no hook for this. It puts CSV through `pandas.read_csv`, which turns 007 into 7 and
NA into a gap, and it fills a record's missing key with a gap if another record has that key. So
its `invocations` function is wrapped, and these forms are handed on as `dataframe_split`, whose
cells arrive as they are. Requests to models of other flavors pass through untouched.
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from io import BytesIO
from typing import Any

from mlflow.exceptions import MlflowException

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.flavor.payloads import are_records, record_cells
from mlknn_mlflow.model import MultiLabelClassifier
from mlknn_mlflow.schema import Schema, convert

_JSON, _CSV = "application/json", "text/csv"
_ROW_FORMS = {"dataframe_records", "instances", "inputs"}


def read_bodies_first() -> None:
    """Does nothing outside a scoring server, or a second time."""
    server: Any = sys.modules.get("mlflow.pyfunc.scoring_server")
    if hasattr(server, "invocations") and not hasattr(server.invocations, "__wrapped__"):
        server.invocations = _reading_first(server.invocations)


def _reading_first(invocations: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(invocations)
    def read_first(data: Any, content_type: str, model: Any, input_schema: Any) -> Any:
        kind, mark, parameters = content_type.partition(";")
        if "mlknn" in model.metadata.flavors and kind.strip() in (_JSON, _CSV):
            try:
                body = _as_split(data, kind.strip(), model.get_raw_model(), input_schema)
            except InputError as error:
                raise MlflowException.invalid_parameter_value(str(error)) from error
            if body is not None:
                data, content_type = body, _JSON + mark + parameters
        return invocations(data, content_type, model, input_schema)

    return read_first


def _as_split(data: Any, kind: str, model: Any, signature: Any) -> dict[str, Any] | None:
    """None leaves the body to MLflow."""
    schema: Schema = model.schema_
    if signature is not None and signature.input_names() != schema.feature_names:
        return None  # the owner's own signature
    if kind == _CSV:  # a pipeline's steps were fitted on what pandas made of the cells
        return _from_csv(data, schema) if isinstance(model, MultiLabelClassifier) else None
    with suppress(ValueError):
        data = data if isinstance(data, dict) else json.loads(data)
    return _from_json(data, schema) if isinstance(data, dict) else None


def _from_json(body: dict[str, Any], schema: Schema) -> dict[str, Any]:
    forms = list(_ROW_FORMS & body.keys())
    rows = body[forms[0]] if len(forms) == 1 and "dataframe_split" not in body else None
    if not rows or not isinstance(rows, list):
        return body
    rest = {key: value for key, value in body.items() if key not in forms}
    if are_records(rows):
        split = {"columns": schema.feature_names, "data": record_cells(rows, schema)}
        return rest | {"dataframe_split": split}
    is_mixed = len(schema.features) > 1 and not all(each.is_numeric for each in schema.features)
    if is_mixed and all(isinstance(row, list) for row in rows) and len(set(map(len, rows))) == 1:
        return rest | {"dataframe_split": {"data": rows}}  # an array would turn all into text
    return body


def _from_csv(body: bytes | str, schema: Schema) -> dict[str, Any]:
    from mlknn_mlflow.readers.decoding import Text
    from mlknn_mlflow.readers.delimited import read_delimited
    from mlknn_mlflow.readers.options import Reading
    from mlknn_mlflow.schema.conversion import feature_columns
    from mlknn_mlflow.schema.table import NoRowsError

    reading = Reading("utf-8", schema=schema, to_predict=True)
    text = Text(BytesIO(body.encode() if isinstance(body, str) else body), reading)
    try:
        table = read_delimited(iter(text), reading)
    except NoRowsError:
        return {"dataframe_records": []}
    cells = map(table.column, feature_columns(table, schema))
    # A column signature wants its numbers typed.
    columns = [
        (convert(column, values) if column.is_numeric else values).tolist()
        for column, values in zip(schema.features, cells, strict=True)
    ]
    split = {"columns": schema.feature_names, "data": list(zip(*columns, strict=True))}
    return {"dataframe_split": split}
