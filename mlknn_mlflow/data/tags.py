"""A column of tags or classes to a 0/1 matrix."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.schema.cells import QUOTED, SEQUENCES, as_text, spell

_SEPARATORS = "|;,\n"
_LIST_ITEM = re.compile(rf"(?:np\.str_\()?({QUOTED})\)?|([^,;|\s][^,;|]*)")
_LIST = re.compile(r"\[.*\]|\{.*\}|\([^()]*\)|set\(\)", re.DOTALL)


@dataclass(frozen=True)
class Tags:
    names: list[str]
    matrix: sparse.csr_array
    """Rows × names, 1 where the row has the tag."""


def tag_key(tag: str) -> str:
    """What two spellings of one tag share."""
    return unicodedata.normalize("NFC", " ".join(tag.split())).casefold()


def read_tags(values: pd.Series, known: Sequence[str] = ()) -> Tags:
    """The known tags first, then the others in natural order under their commonest spelling."""
    if values.dtype == object:
        values = values.map(_written_as_list)
    codes, cells = pd.factorize(as_text(values).fillna(""))
    lists = _expand_indicators(_split_cells(cells.tolist(), {tag_key(tag) for tag in known}))
    spellings: Counter[str] = Counter()
    for tags, count in zip(lists, np.bincount(codes).tolist(), strict=True):
        spellings.update(dict.fromkeys(tags, count))
    names = _names(spellings, known)
    positions = {tag_key(name): position for position, name in enumerate(names)}
    rows = [sorted({positions[tag_key(tag)] for tag in tags}) for tags in lists]
    indices = np.array([position for row in rows for position in row], dtype=np.int64)
    matrix = sparse.csr_array(
        (np.ones(len(indices), np.int8), indices, np.cumsum([0, *map(len, rows)])),
        shape=(len(rows), len(names)),
    )
    return Tags(names, matrix[codes])


def _written_as_list(cell: object) -> object:
    if isinstance(cell, SEQUENCES):
        return json.dumps([spell(tag) for tag in cell if pd.isna(tag) is not True])
    return cell


def _split_cells(cells: list[str], known: set[str]) -> list[list[str]]:
    """A column has one separator, so that "Food, Drink|News" holds two tags."""
    plain = [cell for cell in cells if not _LIST.fullmatch(cell) and tag_key(cell) not in known]
    separator = next((mark for mark in _SEPARATORS if any(mark in cell for cell in plain)), "|")
    split = {cell: _cleaned(cell.split(separator)) for cell in plain}
    seen = known | {tag_key(tag) for tags in split.values() for tag in tags}
    split = {
        cell: [part for tag in tags for part in _known_parts(tag, seen, known)]
        for cell, tags in split.items()
    }
    return [
        split[cell] if cell in split else [cell] if tag_key(cell) in known else _list_items(cell)
        for cell in cells
    ]


def _known_parts(tag: str, seen: set[str], known: set[str]) -> list[str]:
    """Typing "a;b" among "a|b" is a slip, where a and b are tags of their own."""
    parts = _cleaned(re.split(f"[{_SEPARATORS}]", tag))
    is_slip = tag_key(tag) not in known and all(tag_key(part) in seen for part in parts)
    return parts if is_slip else [tag]


def _list_items(cell: str) -> list[str]:
    inner = cell.removeprefix("set")[1:-1]
    if re.fullmatch(r"[\d\s.]*", inner):  # as NumPy prints numbers
        return _cleaned(inner.split())
    return _cleaned([bare or _unquote(quoted) for quoted, bare in _LIST_ITEM.findall(inner)])


def _unquote(token: str) -> str:
    with suppress(ValueError, SyntaxError):
        return json.loads(token) if token[0] == '"' else ast.literal_eval(token)
    return token[1:-1]


def _cleaned(tags: list[str]) -> list[str]:
    # One gap is enough for pandas to save the class 3 as 3.0.
    return [re.sub(r"^(-?\d+)\.0?$", r"\1", tag.strip()) for tag in tags if tag.strip()]


def _expand_indicators(lists: list[list[str]]) -> list[list[str]]:
    """[0, 1, 1] in every row marks labels by position; it is not the tags 0 and 1."""
    sizes = {len(tags) for tags in lists}
    if len(sizes) > 1 or sizes <= {0, 1} or any(set(tags) - {"0", "1"} for tags in lists):
        return lists
    return [[str(position) for position, tag in enumerate(tags) if tag == "1"] for tags in lists]


def _names(spellings: Counter[str], known: Sequence[str]) -> list[str]:
    names = {tag_key(name): name for name in known}
    for spelling, _ in spellings.most_common():
        names.setdefault(tag_key(spelling), spelling)
    return [*known, *sorted(set(names.values()) - set(known), key=_natural_order)]


def _natural_order(name: str) -> list[tuple[int, str]]:
    """Puts 2 before 10."""
    parts = re.split(r"([0-9]+)", tag_key(name))
    return [(len(part) * (position % 2), part) for position, part in enumerate(parts)]
