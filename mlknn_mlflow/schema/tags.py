"""A column of tags or classes to a 0/1 matrix."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from mlknn_mlflow.schema import separators, tag_lists
from mlknn_mlflow.schema.cells import SEQUENCES, as_text, refuse_cells
from mlknn_mlflow.schema.matching import name_key, natural_order

_INDICATORS = {
    **dict.fromkeys(("1", "+1", "1.", "1.0", "true"), True),
    **dict.fromkeys(("0", "0.", "0.0", "-1", "-1.", "-1.0", "false"), False),
}
_SAVED_AS_FLOAT = re.compile(r"(-?\d+)\.0?")
_SHARE = re.compile(r"0\.\d+")
_GAP_MARKS = ("\\N", "character(0)")  # of databases, and of R
_NOT_UNDERSTOOD = (
    "is cut short, or has nested objects or lists in which no tags can be found.\n"
    'Write tags as a|b, ["a", "b"], {"a": 1, "b": 0} or [{"name": "a"}].'
)


@dataclass(frozen=True)
class Tags:
    names: list[str]
    matrix: sparse.csr_array
    """Rows × names, 1 where the row has the tag."""
    separator: str | None


def as_labels(Y: Any) -> sparse.csr_array:
    """A 0/1 matrix in the one form that labels have within this package."""
    if sparse.issparse(Y):
        return sparse.csr_array(sparse.csr_array(Y) != 0, dtype=np.int8).sorted_indices()
    n_rows, n_labels = np.shape(Y)
    cells = np.flatnonzero(np.asarray(Y) != 0)  # several times as fast as SciPy's own way
    starts = np.searchsorted(cells, np.arange(n_rows + 1) * n_labels)
    parts = (
        np.ones(len(cells), np.int8),
        (cells % max(n_labels, 1)).astype(np.int32),
        starts.astype(np.int32),
    )
    return sparse.csr_array(parts, shape=(n_rows, n_labels))


def label_set_codes(labels: sparse.sparray) -> np.ndarray:
    """Number the rows alike that have the same labels, from 0."""
    marks = np.random.default_rng(0).integers(2**64, size=labels.shape[1], dtype=np.uint64)
    return pd.factorize(labels.astype(np.uint64) @ marks)[0]


def tag_cells(y: Any) -> pd.Series | None:
    """A caller's y as one column of text or lists. None if it is a vector or matrix of numbers."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    if isinstance(y, pa.Array | pa.ChunkedArray):
        y = y.to_pylist()
    if not isinstance(y, list | tuple | np.ndarray | pd.Series) or getattr(y, "ndim", 1) != 1:
        return None
    if getattr(y, "dtype", np.dtype(object)).kind in "biufcM":
        return None
    cells = pd.Series(list(y), name="y", dtype=object)
    lists = [cell for cell in cells if isinstance(cell, (*SEQUENCES, dict))]
    return None if not isinstance(y, pd.Series) and _is_matrix(lists) else cells


def _is_matrix(rows: list[Any]) -> bool:
    if any(isinstance(row, set | dict) for row in rows) or len(set(map(len, rows))) != 1:
        return False
    return np.asarray(rows).dtype.kind in "biuf"


def read_tags(values: pd.Series, known: Sequence[str] = (), separator: str | None = None) -> Tags:
    """The known tags first, then the others in natural order under their commonest spelling."""
    name = str(values.name)
    text = as_text(values.map(tag_lists.written_out) if values.dtype == object else values)
    codes, cells = pd.factorize(text.fillna(""))
    counts = np.bincount(codes).tolist()
    found, separator = _split_cells(cells.tolist(), set(map(name_key, known)), separator)
    refuse_cells(name, text, np.array([tags is None for tags in found])[codes], _NOT_UNDERSTOOD)
    lists = [tags or [] for tags in found]
    if size := _indicator_size(lists, counts):
        wrong = np.array([len(tags) > 0 and not _is_indicator(tags, size) for tags in lists])
        problem = f"is not {size} values of 0 or 1 like the other rows.\nCorrect it."
        refuse_cells(name, text, wrong[codes], problem)
        lists = [_marked_positions(tags) for tags in lists]
        known = known or [str(position) for position in range(size)]
    else:
        lists = _without_gap_marks(_as_whole_numbers(lists, known), known)
    names = _names(lists, counts, known)
    return Tags(names, _matrix(lists, names)[codes], separator)


def _split_cells(
    cells: list[str], known: set[str], separator: str | None
) -> tuple[list[list[str] | None], str | None]:
    cells = list(map(tag_lists.without_numpy, cells))
    filled = [cell for cell in cells if cell]
    among_lists = sum(map(tag_lists.is_bracketed, filled)) > len(filled) / 2
    lists = {
        cell: tag_lists.list_items(cell)
        for cell in filled
        if name_key(cell) not in known
        if tag_lists.is_surely_a_list(cell) or (among_lists and tag_lists.is_bracketed(cell))
    }
    plain = [cell for cell in filled if cell not in lists]
    unknown = [cell for cell in plain if name_key(cell) not in known]
    if not separator and unknown:
        separator = separators.find_separator(unknown, known)
    split = {cell: separators.split(cell, separator) for cell in unknown}
    seen = known | {name_key(tag) for tags in split.values() for tag in tags}
    for cell, tags in split.items():
        lists[cell] = [
            part
            for tag in tags
            for part in ([tag] if name_key(tag) in known else separators.mended(tag, seen))
        ]
    return [lists.get(cell, [cell] if cell else []) for cell in cells], separator


def _is_indicator(tags: list[str], size: int) -> bool:
    return len(tags) == size and all(tag.lower() in _INDICATORS for tag in tags)


def _indicator_size(lists: list[list[str]], counts: list[int]) -> int | None:
    """[0, 1, 1] marks labels by position; [0], [1] and [0, 1] are the tags 0 and 1."""
    sizes: Counter[int] = Counter()
    for tags, count in zip(lists, counts, strict=True):
        if tags:
            hard = [tag for tag in tags if not _SHARE.fullmatch(tag)]  # the others are refused
            sizes[len(tags) if _is_indicator(hard, len(hard)) else 0] += count
    size, count = sizes.most_common(1)[0] if sizes else (0, 0)
    alike = {tuple(tags) for tags in lists if _is_indicator(tags, size)}
    if size < 2 or count <= sizes.total() / 2 or (size == 2 and len(alike) == 1 < len(sizes)):
        return None
    return size


def _marked_positions(tags: list[str]) -> list[str]:
    return [str(position) for position, tag in enumerate(tags) if _INDICATORS[tag.lower()]]


def _as_whole_numbers(lists: list[list[str]], known: Sequence[str]) -> list[list[str]]:
    """One gap is enough for pandas to save the class 3 as 3.0. Among other codes, 401.0 stays."""
    floats = {tag: _SAVED_AS_FLOAT.fullmatch(tag) for tags in lists for tag in tags}
    whole = {tag: match[1] for tag, match in floats.items() if match}
    are_codes = any(len(tags) > 1 and tags[0].endswith(".0") for tags in lists)
    if len(whole) < len(floats) or are_codes or not whole.keys().isdisjoint(known):
        return lists
    return [[whole[tag] for tag in tags] for tags in lists]


def _without_gap_marks(lists: list[list[str]], known: Sequence[str]) -> list[list[str]]:
    """Among classes, or beside another tag, NA is North America."""
    combined = {tag for tags in lists if len(tags) > 1 for tag in tags}
    gaps = {*_GAP_MARKS, *(["NA"] if combined else [])} - combined - set(known)
    return [[] if tags[:1] and tags[0] in gaps else tags for tags in lists]


def _names(lists: list[list[str]], counts: list[int], known: Sequence[str]) -> list[str]:
    spellings: Counter[str] = Counter()
    for tags, count in zip(lists, counts, strict=True):
        spellings.update(dict.fromkeys(filter(str.strip, tags), count))
    names = {name_key(name): name for name in known}
    for spelling, _ in spellings.most_common():
        names.setdefault(name_key(spelling), spelling.strip())
    return [*known, *sorted(set(names.values()) - set(known), key=natural_order)]


def _matrix(lists: list[list[str]], names: list[str]) -> sparse.csr_array:
    positions = {name_key(name): position for position, name in enumerate(names)}
    rows = [sorted({positions[name_key(tag)] for tag in tags if tag.strip()}) for tags in lists]
    indices = np.array([position for row in rows for position in row], dtype=np.int64)
    return sparse.csr_array(
        (np.ones(len(indices), np.int8), indices, np.cumsum([0, *map(len, rows)])),
        shape=(len(rows), len(names)),
    )
