"""Read a request's body before MLflow's scoring server changes its values.

The server reads CSV with `pandas.read_csv`, which turns 007 into 7 and NA into a missing value. It
also fills in a record's missing key if another record has that key. There is no hook to change
this, so the server's `invocations` function is wrapped. CSV and records are passed on as
`dataframe_split`, whose cells arrive unchanged. Requests to models of other flavors are not
touched.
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
    """Wrap the scoring server's request handler. Outside a server, or a second time, do nothing."""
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
    """Convert a body to `dataframe_split`, or return None to leave it to MLflow."""
    schema: Schema = model.schema_
    if signature is not None and signature.input_names() != schema.feature_names:
        return None  # The model's owner supplied a signature, which MLflow enforces.
    if kind == _CSV:  # A pipeline's steps were fitted on the types that pandas gives the cells.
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
        # As an array, all values would become text.
        return rest | {"dataframe_split": {"data": rows}}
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
    # A column signature requires numbers to have numeric types.
    columns = [
        (convert(column, values) if column.is_numeric else values).tolist()
        for column, values in zip(schema.features, cells, strict=True)
    ]
    split = {"columns": schema.feature_names, "data": list(zip(*columns, strict=True))}
    return {"dataframe_split": split}
