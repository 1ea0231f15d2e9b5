"""Cells that hold a list: tags, or the numbers of a vector. The list may be typed or written."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mlknn_mlflow.schema.cells import (
    MISSING_MARKS_AMONG_VALUES,
    QUOTED,
    SEQUENCES,
    refuse_cells,
    spell,
)
from mlknn_mlflow.schema.columns import Column
from mlknn_mlflow.schema.numbers import TRUTH_WORDS

_NUMPY_SCALAR = re.compile(rf"\bnp\.(?:\w+\(({QUOTED}|[^()]*)\)|(True|False)_)")
_NUMPY_ARRAY = re.compile(
    r"^(?:array|tensor|frozenset)\(([\[{].*[\]}])(?:,\s*dtype=[^()]*)?\)$", re.DOTALL
)
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|(?:c|set|frozenset)?\((.*)\)", re.DOTALL)
_SURELY_A_LIST = re.compile(
    r"""(?:c|set|frozenset)?[\[{(]\s*(?:[ub]?['"]|[\[{]|[\])}]$)|\[[-+\d\s.,]*\]$|\{[^{}]*:[^{}]*\}$"""
)
_QUOTED_ITEMS = re.compile(rf"(?:{QUOTED})(?:\s*,\s*(?:{QUOTED}))*")
_ITEM = re.compile(rf"[ub]?({QUOTED})|([^,;|\s][^,;|]*)")
_BARE_VALUES = re.compile(r"(?:[-+\d\s.]|True|False)*")
# Labelling tools and web services put the tags of an object under these keys.
_TAG_KEYS = ("name", "label", "labels", "tag", "tags", "choices", "result", "value", "title")
_FLAG_KEYS = ("value", "selected", "checked", "score")
_ID_KEY = re.compile(r"^[\d/]")

_PUNCTUATION = str.maketrans("[](){},;|", " " * 9)


def written_out(cell: Any) -> Any:
    """Write a list or an object as JSON, so that it is read in the same way as from a text file."""
    if isinstance(cell, (*SEQUENCES, dict)):
        return json.dumps(_plain(cell))
    return cell


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {spell(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, SEQUENCES):
        return [_plain(entry) for entry in value]
    if isinstance(value, bool | np.bool_ | float | np.floating | int | np.integer):
        return None if pd.isna(value) else json.loads(spell(value).lower().replace("inf", "1e999"))
    return None if pd.isna(value) is True else spell(value)


def without_numpy(cell: str) -> str:
    if "np." in cell:
        cell = _NUMPY_SCALAR.sub(lambda match: match[1] or match[2], cell)
    return _NUMPY_ARRAY.sub(r"\1", cell)


def is_bracketed(cell: str) -> bool:
    return _BRACKETED.fullmatch(cell) is not None


def is_surely_a_list(cell: str) -> bool:
    """Tell whether a cell is certainly a list. "(none listed)" is one only among other lists."""
    return bool(_SURELY_A_LIST.match(cell) or _QUOTED_ITEMS.fullmatch(cell))


def list_items(cell: str) -> list[str] | None:
    """Return the items of a cell that holds a list, or None if it cannot be parsed."""
    bracketed = _BRACKETED.fullmatch(cell)
    if bracketed is None and not _QUOTED_ITEMS.fullmatch(cell):
        return None
    inner = bracketed[bracketed.lastindex or 0] if bracketed else cell
    bare = re.sub(QUOTED, "", inner)
    if "..." in bare:  # NumPy and pandas shorten long lists when they print them.
        return None
    if re.search(r"[\[{]|\(\s*," if cell[0] != "{" else r"[\[{:]", bare):
        return _tags_in(_parsed(cell))
    if _BARE_VALUES.fullmatch(inner):  # NumPy prints lists without commas.
        return inner.split()
    items = _ITEM.findall(inner)
    return [
        _unquoted(quoted) if quoted else word.strip()
        for quoted, word in items
        if word.strip() not in ("None", "null", "NULL", "nan")
    ]


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return None


def _unquoted(token: str) -> str:
    if "\\" not in token:
        return token[1:-1]
    text = _parsed(token)
    return spell(text) if isinstance(text, str) else token[1:-1]


def _tags_in(value: Any) -> list[str] | None:
    if isinstance(value, dict):
        return _tags_of_object(value)
    if not isinstance(value, list | tuple | set):
        return None if value is None else [spell(value)]
    # These are text spans, or pairs of a tag and a score.
    if any(isinstance(entry, list | tuple) for entry in value):
        return None
    lists = [
        _tags_under_key(entry) if isinstance(entry, dict) else _tags_in(entry)
        for entry in value
        if entry is not None
    ]
    return None if None in lists else [tag for tags in lists for tag in tags or ()]


def _tags_of_object(entries: dict[Any, Any]) -> list[str] | None:
    """Return an object's tags. Either its values are tags, or they say which of its keys apply."""
    values: list[Any] = [
        TRUTH_WORDS.get(value.lower(), value) if isinstance(value, str) else value
        for value in entries.values()
    ]
    if all(isinstance(value, int | float | None) for value in values):
        return [spell(key) for key, value in zip(entries, values, strict=True) if (value or 0) > 0]
    if all(_ID_KEY.search(str(key)) for key in entries):
        return _tags_in(list(entries.values()))
    return _tags_under_key(entries)


def _tags_under_key(entries: dict[Any, Any]) -> list[str] | None:
    key = next((key for key in _TAG_KEYS if key in entries), None)
    if key is None:
        return None
    is_off = any(entries.get(flag) in (False, -1) for flag in _FLAG_KEYS if flag != key)
    return [] if is_off or entries[key] is None else _tags_in(entries[key])


def parse_vector(cell: Any) -> np.ndarray | None:
    """Parse a list of numbers. Return None for a missing value, and NaNs for anything else."""
    if isinstance(cell, str):
        if cell.strip().lower() in MISSING_MARKS_AMONG_VALUES:
            return None
        cell = cell.translate(_PUNCTUATION).split()
    elif pd.isna(cell) is True:
        return None
    try:
        vector = np.asarray(cell, dtype=np.float64).ravel()
    except TypeError, ValueError, OverflowError:
        return np.array([np.nan])
    return vector if vector.size else None


def to_vectors(column: Column, values: pd.Series) -> pd.Series:
    vectors = np.fromiter(map(parse_vector, values), dtype=object, count=len(values))
    refuse_cells(
        column.name,
        values,
        [vector is not None and not np.isfinite(vector).all() for vector in vectors],
        "is not a list of finite numbers.\nWrite it in full, as [0.1, 0.2], or leave it empty.",
    )
    size = column.size or next((len(vector) for vector in vectors if vector is not None), 0)
    refuse_cells(
        column.name,
        values,
        [vector is not None and len(vector) != size for vector in vectors],
        f"does not hold {size} numbers like the other vectors.\nGive them all one length.",
    )
    return pd.Series(vectors, index=values.index, dtype=object)
