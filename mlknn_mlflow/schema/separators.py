"""What separates the tags within a cell, going by the cells of the whole column."""

import re
from collections.abc import Collection, Sequence

from mlknn_mlflow.schema.matching import name_key

ALWAYS = ("|", ";#", ";", ",", "\n", "、", "；", "，")
# These also occur within names, as in "new york" and "C#", so the cells must show it.
_ON_EVIDENCE = (" / ", " + ", " ", "::", "#", "/")
ANGLES = "<>"
_ANGLED = re.compile(r"(?:<[^<>]+>\s*|<(\w+)>[^<>]*</\1>\s*)+")
_HASHTAGS = re.compile(r"(?:#[^\s#|;,]+\s*)+")
_BITS = re.compile(r"[01](?: +[01])+")


def find_separator(cells: Sequence[str], known: Collection[str]) -> str | None:
    """`cells` are the column's different ones. It has one separator: "A, B|C" holds two tags."""
    for pattern, mark in ((_ANGLED, ANGLES), (_BITS, " ")):
        if all(map(pattern.fullmatch, cells)):
            return mark
    if all(map(_HASHTAGS.fullmatch, cells)) and any(cell.count("#") > 1 for cell in cells):
        return "#"
    for mark in ALWAYS:
        if any(mark in cell and split(cell, mark) != [cell] for cell in cells):
            return mark
    for mark in _ON_EVIDENCE:
        if any(mark in cell for cell in cells) and not _ends_a_name(mark, cells):
            lists = [split(cell, mark) for cell in cells]
            if parts_are_tags([*lists, *([tag] for tag in known)]):
                return mark
    return None


def _ends_a_name(mark: str, cells: Sequence[str]) -> bool:
    return mark == "#" and any(re.search(r"\S#( |$)", cell) for cell in cells)


def split(cell: str, separator: str | None) -> list[str]:
    if separator == ANGLES:
        parts = re.findall(r">([^<>]*)</", cell) or re.findall(r"<([^<>]+)>", cell) or [cell]
    elif separator == ";" and "&" in cell:  # as in &amp;
        parts = re.findall(r"(?:&#?\w+;|[^;])+", cell)
    elif separator in (",", "/") and re.search(r"[(\[]", cell):  # "Food (hot, cold)" is one
        parts = re.findall(rf"(?:[(\[][^()\[\]]*[)\]]|[^{separator}])+", cell)
    else:
        parts = cell.split(None if separator == " " else separator) if separator else [cell]
    return [part.strip() for part in parts if part.strip()]


def parts_are_tags(lists: Collection[list[str]]) -> bool:
    """Tags also occur alone, or combine freely; the words of names and sentences do neither."""
    keyed = {tuple(map(name_key, tags)) for tags in lists}
    several = [tags for tags in keyed if len(tags) > 1]
    if sum(len(set(tags)) < len(tags) for tags in several) > len(several) / 50:
        return False
    alone = {tags[0] for tags in keyed if len(tags) == 1}
    uses = [tag for tags in several for tag in tags]
    if sum(tag in alone for tag in uses) > len(uses) / 2:
        return True
    return len(set(map(len, keyed))) > 2 and len(keyed) > 1.5 * len({*uses, *alone})


def mended(tag: str, others: Collection[str]) -> list[str]:
    """Typing "a;b" among "a|b" is a slip, where a and b are tags of their own."""
    parts = [part.strip() for part in re.split(r"[|;,\n、；，]", tag) if part.strip()]
    return parts if all(name_key(part) in others for part in parts) else [tag]
