"""The tags or classes in a column of cells, and what separates the tags within a cell."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from mlknn_mlflow.schema.cells import as_text, refuse_cells
from mlknn_mlflow.schema.columns import Schema
from mlknn_mlflow.schema.labels import Labels
from mlknn_mlflow.schema.lists import (
    is_bracketed,
    is_surely_a_list,
    list_items,
    without_numpy,
    written_out,
)
from mlknn_mlflow.schema.matching import name_key, natural_order

_INDICATORS = {
    **dict.fromkeys(("1", "+1", "1.", "1.0", "true"), True),
    **dict.fromkeys(("0", "0.", "0.0", "-1", "-1.", "-1.0", "false"), False),
}
_SAVED_AS_FLOAT = re.compile(r"(-?\d+)\.0?")
_SHARE = re.compile(r"0\.\d+")
_EMPTY_MARKS = ("\\N", "character(0)")  # Databases and R write these for an empty list.
_NOT_UNDERSTOOD = (
    "is cut short, or has nested objects or lists in which no tags can be found.\n"
    'Write tags as a|b, ["a", "b"], {"a": 1, "b": 0} or [{"name": "a"}].'
)

PLAIN_SEPARATORS = ("|", ";#", ";", ",", "\n", "、", "；", "，")
# These marks also occur inside names, as in "new york" and "C#", so they need more evidence.
_AMBIGUOUS_SEPARATORS = (" / ", " + ", " ", "::", "#", "/")
ANGLES = "<>"
_MOST_REPEATED_WORDS = 0.02  # A sentence may repeat a word, but a row does not repeat a tag.
_SETS_PER_TAG = 1.5  # Tags that combine freely form more different sets than there are tags.
_ANGLED = re.compile(r"(?:<[^<>]+>\s*|<(\w+)>[^<>]*</\1>\s*)+")
_HASHTAGS = re.compile(r"(?:#[^\s#|;,]+\s*)+")
_BITS = re.compile(r"[01](?: +[01])+")


def read_tags(
    values: pd.Series,
    known: Sequence[str] = (),
    separator: str | None = None,
    earlier: Schema | None = None,
) -> Labels:
    """Read a column of tags or classes.

    The known tags come first. The others follow in natural order, each under its commonest
    spelling. The schema of an `earlier` table decides the separator, unless one is given.
    """
    name = str(values.name)
    text = as_text(values.map(written_out) if values.dtype == object else values)
    codes, cells = pd.factorize(text.fillna(""))
    counts = np.bincount(codes).tolist()
    found, separator = _split_cells(cells.tolist(), set(map(name_key, known)), separator, earlier)
    refuse_cells(name, text, np.array([tags is None for tags in found])[codes], _NOT_UNDERSTOOD)
    lists = [tags or [] for tags in found]
    if size := _indicator_size(lists, counts):
        wrong = np.array([len(tags) > 0 and not _is_indicator(tags, size) for tags in lists])
        problem = f"is not {size} values of 0 or 1 like the other rows.\nCorrect it."
        refuse_cells(name, text, wrong[codes], problem)
        lists = [_marked_positions(tags) for tags in lists]
        known = known or [str(position) for position in range(size)]
    else:
        lists = _without_empty_marks(_as_whole_numbers(lists, known), known)
    names = _names(lists, counts, known)
    return Labels.of_tags(names, _matrix(lists, names)[codes], columns=(name,), separator=separator)


def _split_cells(
    cells: list[str], known: set[str], separator: str | None, earlier: Schema | None
) -> tuple[list[list[str] | None], str | None]:
    cells = list(map(without_numpy, cells))
    filled = [cell for cell in cells if cell]
    among_lists = sum(map(is_bracketed, filled)) > len(filled) / 2
    lists = {
        cell: list_items(cell)
        for cell in filled
        if name_key(cell) not in known
        if is_surely_a_list(cell) or (among_lists and is_bracketed(cell))
    }
    plain = [cell for cell in filled if cell not in lists]
    unknown = [cell for cell in plain if name_key(cell) not in known]
    if not separator and unknown:
        separator = (
            _separator_as_in(earlier, unknown) if earlier else find_separator(unknown, known)
        )
    parts = {cell: split(cell, separator) for cell in unknown}
    seen = known | {name_key(tag) for tags in parts.values() for tag in tags}
    for cell, tags in parts.items():
        lists[cell] = [
            part
            for tag in tags
            for part in ([tag] if name_key(tag) in known else _split_at_other_marks(tag, seen))
        ]
    return [lists.get(cell, [cell] if cell else []) for cell in cells], separator


def _is_indicator(tags: list[str], size: int) -> bool:
    return len(tags) == size and all(tag.lower() in _INDICATORS for tag in tags)


def _indicator_size(lists: list[list[str]], counts: list[int]) -> int | None:
    """Return the list length if lists such as [0, 1, 1] mark labels by position.

    Lists of different lengths, such as [0], [1] and [0, 1], hold the tags 0 and 1.
    """
    sizes: Counter[int] = Counter()
    for tags, count in zip(lists, counts, strict=True):
        if tags:
            # Fractions are ignored here, and are refused later.
            hard = [tag for tag in tags if not _SHARE.fullmatch(tag)]
            sizes[len(tags) if _is_indicator(hard, len(hard)) else 0] += count
    size, count = sizes.most_common(1)[0] if sizes else (0, 0)
    alike = {tuple(tags) for tags in lists if _is_indicator(tags, size)}
    if size < 2 or count <= sizes.total() / 2 or (size == 2 and len(alike) == 1 < len(sizes)):
        return None
    return size


def _marked_positions(tags: list[str]) -> list[str]:
    return [str(position) for position, tag in enumerate(tags) if _INDICATORS[tag.lower()]]


def _as_whole_numbers(lists: list[list[str]], known: Sequence[str]) -> list[list[str]]:
    """Read the tag 3.0 as 3, because pandas writes it so if the column has a missing value.

    Among other codes with decimals, a code such as 401.0 stays as it is.
    """
    floats = {tag: _SAVED_AS_FLOAT.fullmatch(tag) for tags in lists for tag in tags}
    whole = {tag: match[1] for tag, match in floats.items() if match}
    are_codes = any(len(tags) > 1 and tags[0].endswith(".0") for tags in lists)
    if len(whole) < len(floats) or are_codes or not whole.keys().isdisjoint(known):
        return lists
    return [[whole[tag] for tag in tags] for tags in lists]


def _without_empty_marks(lists: list[list[str]], known: Sequence[str]) -> list[list[str]]:
    """Drop marks such as NA that mean "no tag". Beside other tags or classes, NA is a real name."""
    combined = {tag for tags in lists if len(tags) > 1 for tag in tags}
    empty_marks = {*_EMPTY_MARKS, *(["NA"] if combined else [])} - combined - set(known)
    return [[] if tags[:1] and tags[0] in empty_marks else tags for tags in lists]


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


def find_separator(cells: Sequence[str], known: Collection[str]) -> str | None:
    """Choose the separator from the distinct cells of a column.

    A column has only one separator, so "A, B|C" holds two tags.
    """
    for pattern, mark in ((_ANGLED, ANGLES), (_BITS, " ")):
        if all(map(pattern.fullmatch, cells)):
            return mark
    if all(map(_HASHTAGS.fullmatch, cells)) and any(cell.count("#") > 1 for cell in cells):
        return "#"
    for mark in PLAIN_SEPARATORS:
        if any(mark in cell and split(cell, mark) != [cell] for cell in cells):
            return mark
    for mark in _AMBIGUOUS_SEPARATORS:
        if any(mark in cell for cell in cells) and not _ends_a_name(mark, cells):
            lists = [split(cell, mark) for cell in cells]
            if parts_are_tags([*lists, *([tag] for tag in known)]):
                return mark
    return None


def _separator_as_in(schema: Schema, cells: Sequence[str]) -> str | None:
    """Keep the separator of training, unless another one clearly yields the training labels."""
    known = set(map(name_key, schema.label_names))
    best, most_known = schema.separator, 0
    for mark in filter(None, [schema.separator, *PLAIN_SEPARATORS]):
        lists = [tags for cell in cells if (tags := split(cell, mark)) != [cell]]
        are_known = [name_key(tag) in known for tags in lists for tag in tags]
        is_clear = mark == schema.separator or sum(are_known) > len(are_known) / 2
        if is_clear and sum(are_known) > most_known:
            best, most_known = mark, sum(are_known)
    if best or schema.multiclass:
        return best
    return find_separator(cells, known)  # Training had lists or 0/1 columns, and so no separator.


def _ends_a_name(mark: str, cells: Sequence[str]) -> bool:
    return mark == "#" and any(re.search(r"\S#( |$)", cell) for cell in cells)


def split(cell: str, separator: str | None) -> list[str]:
    if separator == ANGLES:
        parts = re.findall(r">([^<>]*)</", cell) or re.findall(r"<([^<>]+)>", cell) or [cell]
    # The semicolon may belong to an HTML entity such as &amp;.
    elif separator == ";" and "&" in cell:
        parts = re.findall(r"(?:&#?\w+;|[^;])+", cell)
    # A mark inside brackets does not separate, so "Food (hot, cold)" is one tag.
    elif separator in (",", "/") and re.search(r"[(\[]", cell):
        parts = re.findall(rf"(?:[(\[][^()\[\]]*[)\]]|[^{separator}])+", cell)
    else:
        parts = cell.split(None if separator == " " else separator) if separator else [cell]
    return [part.strip() for part in parts if part.strip()]


def parts_are_tags(lists: Collection[list[str]]) -> bool:
    """Tell whether the parts are tags. Unlike words of names, tags occur alone or mix freely."""
    keyed = {tuple(map(name_key, tags)) for tags in lists}
    several = [tags for tags in keyed if len(tags) > 1]
    if sum(len(set(tags)) < len(tags) for tags in several) > _MOST_REPEATED_WORDS * len(several):
        return False
    alone = {tags[0] for tags in keyed if len(tags) == 1}
    uses = [tag for tags in several for tag in tags]
    if sum(tag in alone for tag in uses) > len(uses) / 2:
        return True
    return len(set(map(len, keyed))) > 2 and len(keyed) > _SETS_PER_TAG * len({*uses, *alone})


def _split_at_other_marks(tag: str, others: Collection[str]) -> list[str]:
    """Split a mistyped "a;b" in a column that uses "a|b", if a and b are known tags."""
    parts = [part.strip() for part in re.split(r"[|;,\n、；，]", tag) if part.strip()]
    return parts if all(name_key(part) in others for part in parts) else [tag]
