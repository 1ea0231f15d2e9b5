"""HTML and SVG as trees of elements, in which text can never turn into markup."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def shortened(text: str, most: int) -> str:
    """Long names tend to differ at either end, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def tag(name: str, *content: Element | str, **attributes: Any) -> Element:
    """`class_` gives `class`, and `font_size` gives `font-size`."""
    element = Element(name)
    for key, value in attributes.items():
        written = f"{value:.5g}" if isinstance(value, float) else str(value)
        element.set(key.rstrip("_").replace("_", "-"), written)
    element.text = "".join(printable(part) for part in content if isinstance(part, str))
    element.extend(part for part in content if not isinstance(part, str))
    return element


def number(value: float) -> str:
    return "–" if pd.isna(value) else f"{value:.4f}"


def table(headers: Iterable[str], rows: Iterable[Sequence[Any]]) -> Element:
    def cell(value: Any) -> Element:
        if isinstance(value, Element | str):
            return tag("td", value)
        return tag("td", number(value) if isinstance(value, float) else f"{value:,}")

    head = tag("tr", *(tag("th", header) for header in headers))
    return tag("table", head, *(tag("tr", *map(cell, row)) for row in rows))


def frame_table(frame: pd.DataFrame) -> Element:
    return table(frame.columns, frame.itertuples(index=False))


def section(title: str, explanation: str, *content: Element) -> Element:
    return tag("section", tag("h2", title), tag("p", explanation), tag("div", *content))
