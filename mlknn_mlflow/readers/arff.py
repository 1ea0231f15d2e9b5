"""Read ARFF files, dense or sparse, with the labels named in the way of Mulan or MEKA.

liac-arff reads the rows, after weights are removed and commas inserted. The declarations are read
here, because liac-arff leaves escapes in names and refuses trailing comments, dates and bags.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import Any

import arff
import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.limits import require_memory
from mlknn_mlflow.readers.mulan import labels_beside
from mlknn_mlflow.schema.categories import category_type
from mlknn_mlflow.schema.cells import QUOTED, refuse_cells
from mlknn_mlflow.schema.table import Table, numbered
from mlknn_mlflow.wording import counted

_BEFORE_COMMENT = re.compile(rf"(?:{QUOTED}|[^%])*+")
_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_NOMINAL_VALUE = re.compile(rf"{QUOTED}|[^,\s][^,]*")
_NUMERIC = ("numeric", "real", "integer")
_WEIGHT = re.compile(r"\s*[-+]?[\d.]+(?:[eE][-+]?\d+)?\s*\}")
# Each pattern finds the separators between values, and skips what its first group matches.
_SPACES = re.compile(rf"({QUOTED})|\s+")
_TABS = re.compile(rf"({QUOTED})|(?<![,\s]) *\t\s*+(?!,)")
_SPACES_BETWEEN_PAIRS = re.compile(rf"""(\{{\s*|\d+\s+(?:{QUOTED}|[^\s'"]+))|\s+(?=\d)""")


Lines = Iterator[tuple[int, str]]

_DATE_TOKEN = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.")
# Java's SimpleDateFormat accepts several spellings for one letter, and strptime only one.
_DATE_DIRECTIVES = {
    **dict.fromkeys(("y", "yy", "YY"), ("%y", "%Y")),
    **dict.fromkeys(("yyy", "Y"), ("%Y",)),
    **dict.fromkeys(("M", "MM"), ("%m",)),
    **dict.fromkeys("zZX", ("%z", "%Z", "GMT%z")),
    "MMM": ("%b", "%B"),
    "E": ("%a", "%A"),
    "h": ("%I", "%H"),
    **{letter: (f"%{code}",) for letter, code in zip("dDHmsSa", "djHMSfp", strict=True)},
}


@dataclass(frozen=True)
class _Attribute:
    name: str
    type: str
    values: tuple[str, ...] = ()
    date_format: str = ""

    @property
    def is_number(self) -> bool:
        return self.type in _NUMERIC or self.values in (("0", "1"), ("0",))

    def typed(self, cells: np.ndarray, index: pd.Index) -> Any:
        if self.is_number or set(self.values) == {"0", "1"}:
            return cells.astype("float64")
        if self.values:
            codes, levels = pd.factorize(cells, sort=True)
            return pd.Categorical.from_codes(
                codes, dtype=category_type(tuple(levels)), validate=False
            )
        text = pd.Series(cells, index=index, dtype="str")
        if self.type == "relational":
            return "[" + text.str.replace("\n", ",") + "]"
        return read_dates(self.name, self.date_format, text) if self.type == "date" else text


def read_arff(path: Path, text: str) -> Table:
    lines = _content_lines(text)
    relation, attributes = _read_header(lines)
    written = dict(lines)
    weighted = {number: row for number, line in written.items() if (row := _before_weight(line))}
    rows = {number: _with_commas(row) for number, row in (written | weighted).items()}
    names = [attribute.name for attribute in attributes]
    index = numbered(list(rows))
    if rows and all(row.startswith("{") for row in rows.values()):
        frame, matrix = _sparse_columns(attributes, _decode(attributes, rows, arff.LOD_GEN), index)
    else:
        require_memory(len(rows), len(names), 8, "columns")
        frame = _dense_columns(attributes, _full_rows(attributes, rows), index)
        matrix = None
    # Weka's filters move columns without updating -C in the relation, so the XML file comes first.
    labels = labels_beside(path, names) or _meka_labels(relation, names)
    note = f"Instance weights, given for {counted(len(weighted), 'row')}, are not used."
    notes = (note,) if weighted else ()
    return Table.of(frame, names, matrix=matrix, declared_labels=tuple(labels), notes=notes)


def _content_lines(text: str) -> Lines:
    for number, line in enumerate(text.split("\n"), start=1):
        if "%" in line and (content := _BEFORE_COMMENT.match(line)):
            line = content.group()
        if line := line.strip():
            yield number, line


def _before_weight(line: str) -> str:
    """Return the part of a line before a final weight such as {2}, or "" if it has no weight."""
    row, _, end = line.rpartition("{")
    return row.rstrip().removesuffix(",").rstrip() if _WEIGHT.fullmatch(end) else ""


def _with_commas(row: str) -> str:
    """Put commas between values that only spaces separate.

    A row that already has commas is not changed, because a space there often means a missing quote.
    """
    if " " not in row and "\t" not in row:
        return row
    is_sparse = row.startswith("{")
    if "," not in re.sub(QUOTED, "", row):
        separators = _SPACES_BETWEEN_PAIRS if is_sparse else _SPACES
    elif "\t" in row and not is_sparse:
        separators = _TABS
    else:
        return row
    return separators.sub(lambda match: match[1] or ",", row)


def _unquote(token: str) -> str:
    token = token.strip()
    if not re.fullmatch(QUOTED, token):
        return token
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), token[1:-1])


def _read_header(lines: Lines) -> tuple[str, list[_Attribute]]:
    relation = ""
    attributes: list[_Attribute] = []
    for number, line in lines:
        keyword = line.split()[0].lower()
        if keyword == "@data" and attributes:
            return relation, attributes
        if keyword == "@relation":
            relation = line
            continue
        attributes.append(_read_attribute(number, line))
        if attributes[-1].type == "relational":  # The values of a bag are read as one vector.
            next((line for _, line in lines if line.lower().startswith("@end")), None)
    raise InputError("There is no @data line. Is the ARFF file complete?")


def _read_attribute(number: int, line: str) -> _Attribute:
    if match := _ATTRIBUTE.fullmatch(line):
        name, declared = _unquote(match[1]), match[2]
        if declared.startswith("{") and declared.endswith("}"):
            values = _NOMINAL_VALUE.findall(_with_commas(declared[1:-1].strip()))
            return _Attribute(name, "nominal", tuple(map(_unquote, values)))
        word = declared.split()[0].lower()
        if word == "date":
            return _Attribute(name, word, date_format=_unquote(declared[len(word) :]))
        if word in (*_NUMERIC, "string", "relational"):
            return _Attribute(name, word)
    raise InputError(
        f"Line {number}: {line[:60]!r} is not an ARFF declaration.\n"
        "Write @attribute NAME and then numeric, string, date or {a,b}."
    )


def _decode(attributes: list[_Attribute], rows: dict[int, str], form: int) -> list[Any]:
    header = [
        f"@attribute a{i} {'numeric' if attribute.is_number else 'string'}"
        for i, attribute in enumerate(attributes)
    ]
    decoded: list[Any] = []
    try:
        lines = chain(["@relation rows"], header, ["@data"], rows.values())
        for row in arff.load(lines, return_type=form)["data"]:
            decoded.append(row)
    except (arff.ArffException, ValueError) as error:
        problem = (
            "has a word where a number is declared"
            if isinstance(error, arff.BadNumericalValue)
            else f"does not match the {len(attributes)} declared attributes"
        )
        raise InputError(
            f"Line {list(rows)[len(decoded)]} {problem}.\n"
            "Correct it: write ? for a missing value, and quote values that have spaces."
        ) from None
    return decoded


def _full_rows(attributes: list[_Attribute], rows: dict[int, str]) -> list[list]:
    """Expand sparse rows among dense ones. liac-arff would write "0" for their omitted words."""
    short = {number: row for number, row in rows.items() if row.startswith("{")}
    dense = {number: row for number, row in rows.items() if number not in short}
    full = dict(zip(dense, _decode(attributes, dense, arff.DENSE_GEN), strict=True))
    if short:
        for number, cells in zip(short, _decode(attributes, short, arff.LOD_GEN), strict=True):
            full[number] = [cells.get(position, 0) for position in range(len(attributes))]
    return [full[number] for number in rows]


def _dense_columns(attributes: list[_Attribute], rows: list[list], index: pd.Index) -> pd.DataFrame:
    cells = np.array(rows, dtype=object).reshape(len(rows), len(attributes))
    columns = {}
    for attribute, values in zip(attributes, cells.T, strict=True):
        # In a sparse row, an omitted nominal value is the first declared value.
        if not attribute.is_number:
            values[values == 0] = next(iter(attribute.values), None)
        columns[attribute.name] = attribute.typed(values, index)
    return pd.DataFrame(columns, index=index)


def _sparse_columns(
    attributes: list[_Attribute], rows: list[dict], index: pd.Index
) -> tuple[pd.DataFrame, sparse.csc_matrix]:
    numeric = np.array([attribute.is_number for attribute in attributes])
    others = np.flatnonzero(~numeric).tolist()
    dense_rows = [[row.pop(position, 0) for position in others] for row in rows]
    frame = _dense_columns([attributes[position] for position in others], dense_rows, index)
    values = np.array([value for row in rows for value in row.values()], dtype=np.float64)
    positions = np.fromiter(chain.from_iterable(rows), dtype=np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_matrix((values, positions, starts), shape=(len(rows), len(attributes)))
    return frame, matrix.tocsc()[:, numeric]


def _meka_labels(relation: str, names: list[str]) -> list[str]:
    match = re.search(r"[\s:]-C\s+(-?\d+)", relation)
    count = int(match[1]) if match else 0
    return names[:count] if count >= 0 else names[count:]


def read_dates(name: str, date_format: str, text: pd.Series) -> pd.Series:
    """Parse a column of ARFF dates. Dates with a time zone are converted to UTC."""
    dates = pd.Series(pd.NaT, index=text.index, dtype="datetime64[us]")
    unread = text.str.contains(r"\d")  # pandas accepts "now" and "today" in any format.
    for form in _strptime_formats(name, date_format):
        parsed = pd.to_datetime(text[unread], format=form, errors="coerce", utc=True)
        parsed = parsed.dt.tz_localize(None).dt.as_unit("us")
        dates = dates.fillna(parsed)
        unread &= dates.isna()
    declared = date_format or "yyyy-MM-dd'T'HH:mm:ss"
    problem = (
        f'does not fit the date format "{declared}".\nCorrect it, or write ? if it is missing.'
    )
    refuse_cells(name, text, text.notna() & dates.isna(), problem)
    return dates


def _strptime_formats(name: str, date_format: str) -> list[str]:
    if not date_format:
        return ["ISO8601"]
    tokens = list(_DATE_TOKEN.finditer(date_format))
    letters = [token[1] for token in tokens if token[1]]
    # In the common mistakes yyyy-mm-dd and yyyy-MM-DD, mm is the minute and DD the day of the year.
    is_typing_mistake = ("d" in letters and "M" not in letters) or {"M", "D"} <= set(letters)
    choices = [_directives(token[0]) for token in tokens]
    directives = [choice for token, choice in zip(tokens, choices, strict=True) if token[1]]
    if is_typing_mistake or not all(choices) or len(set(directives)) < len(directives):
        raise InputError(
            f'Cannot use the date format "{date_format}" of {name!r}.\n'
            'Write it like "yyyy-MM-dd HH:mm:ss", with MM for the month and mm for the minute.'
        )
    return ["".join(choice) for choice in product(*choices)]


def _directives(token: str) -> tuple[str, ...]:
    if token.isascii() and token.isalpha():
        return _DATE_DIRECTIVES.get(token[:3]) or _DATE_DIRECTIVES.get(token[0], ())
    if token.startswith("'"):
        token = token[1:-1].replace("''", "'") or "'"
    return (token.replace("%", "%%"),)
