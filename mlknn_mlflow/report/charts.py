"""Two kinds of chart: points on two axes, and rows of bars."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element, tostring

import numpy as np
import pandas as pd

from mlknn_mlflow.report.text import printable, shortened

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
_GRID = "#e2e5e9"
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 326, 30, 240
_LINE = 18


class Scale(NamedTuple):
    title: str
    low: float = 0.0
    high: float = 1.0
    log: bool = False

    @classmethod
    def around(cls, title: str, values: Any, log: bool = False) -> "Scale":
        low, high = float(np.min(values)), float(np.max(values))
        if log:
            return cls(title, low / 1.2, high * 1.2, log)
        margin = (high - low) / 20 or 0.01
        return cls(title, low - margin, high + margin)

    def place(self, value: float, start: float, end: float) -> float:
        low, high, value = (math.log(v) if self.log else v for v in (self.low, self.high, value))
        return start + (end - start) * (value - low) / (high - low)

    def ticks(self) -> list[float]:
        if self.log:
            steps = (1,) if self.high > 300 * self.low else (1, 2, 5)
            ticks = [step * 10.0**power for power in range(10) for step in steps]
            return [tick for tick in ticks if self.low <= tick <= self.high] or [round(self.high)]
        rough = (self.high - self.low) / 6
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first, last = math.ceil(self.low / step), math.floor(self.high / step + 1e-9)
        return [round(count * step, 12) for count in range(first, last + 1)]


class Series(NamedTuple):
    name: str
    colour: str
    x: Any
    y: Any
    line: bool = False
    dots: bool = True
    notes: Sequence[str] = ()
    """Shown when the pointer rests on a dot."""


def xy_chart(title: str, x: Scale, y: Scale, series: Sequence[Series]) -> str:
    named = [one for one in series if one.name]
    parts = [_text(title, _LEFT, 18, font_weight="bold"), *_axes(x, y)]
    for one in series:
        parts += _marks(one, x, y)
    for place, one in enumerate(named):
        left, top = 14 + 165 * (place % 2), _BOTTOM + 54 + _LINE * (place // 2)
        parts.append(tag("circle", cx=left, cy=top - 4, r=4, fill=one.colour))
        parts.append(_name(one.name, 22, left + 9, top))
    return _svg(_RIGHT + 14, _BOTTOM + 46 + _LINE * math.ceil(len(named) / 2), title, parts)


def bar_chart(title: str, names: Sequence[str], shares: Mapping[str, Sequence[float]]) -> str:
    """One row per name, and one column of bars from 0 to 1 per entry of `shares`."""
    left, bar, column = 270, 100, 150
    parts = [_text(title, left - 10, 18, text_anchor="end", font_weight="bold")]
    tops = [28 + _LINE * row for row in range(len(names))]
    for name, top in zip(names, tops, strict=True):
        parts.append(_name(name, 36, left - 10, top + 10, text_anchor="end"))
    for place, (heading, values) in enumerate(shares.items()):
        start = left + column * place
        parts.append(_text(heading, start, 18, font_weight="bold"))
        for value, top in zip(values, tops, strict=True):
            if not pd.isna(value):
                for share, fill in ((1, _GRID), (value, COLOURS[place])):
                    parts.append(
                        tag("rect", x=start, y=top, width=bar * share, height=12, fill=fill)
                    )
                parts.append(_text(f"{value:.2f}", start + bar + 5, top + 10))
    return _svg(left + column * len(shares), 34 + _LINE * len(names), title, parts)


def tag(name: str, *content: Element | str, **attributes: Any) -> Element:
    """An SVG element, in which text stays text. `font_size` gives `font-size`."""
    element = Element(name)
    for key, value in attributes.items():
        written = f"{value:.5g}" if isinstance(value, float) else str(value)
        element.set(key.replace("_", "-"), written)
    element.text = "".join(printable(part) for part in content if isinstance(part, str))
    element.extend(part for part in content if not isinstance(part, str))
    return element


def _axes(x: Scale, y: Scale) -> list[Element]:
    parts = [
        _text(x.title, (_LEFT + _RIGHT) / 2, _BOTTOM + 33, text_anchor="middle"),
        _text(y.title, -(_TOP + _BOTTOM) / 2, 13, text_anchor="middle", transform="rotate(-90)"),
    ]
    for tick in x.ticks():
        at = x.place(tick, _LEFT, _RIGHT)
        parts.append(tag("line", x1=at, x2=at, y1=_TOP, y2=_BOTTOM, stroke=_GRID))
        parts.append(_text(f"{tick:g}", at, _BOTTOM + 16, text_anchor="middle"))
    for tick in y.ticks():
        at = y.place(tick, _BOTTOM, _TOP)
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=at, y2=at, stroke=_GRID))
        parts.append(_text(f"{tick:g}", _LEFT - 5, at + 4, text_anchor="end"))
    return parts


def _marks(series: Series, x: Scale, y: Scale) -> list[Element]:
    points = [
        (x.place(across, _LEFT, _RIGHT), y.place(up, _BOTTOM, _TOP))
        for across, up in zip(series.x, series.y, strict=True)
    ]
    marks = []
    if series.line:
        path = " ".join(f"{across:.1f},{up:.1f}" for across, up in points)
        marks.append(
            tag("polyline", points=path, fill="none", stroke=series.colour, stroke_width=2)
        )
    for place, (across, up) in enumerate(points if series.dots or len(points) == 1 else ()):
        note = [tag("title", series.notes[place])] if series.notes else []
        marks.append(tag("circle", *note, cx=across, cy=up, r=3.5, fill=series.colour, opacity=0.7))
    return marks


def _text(text: str, x: float, y: float, **style: Any) -> Element:
    return tag("text", text, x=x, y=y, **style)


def _name(name: str, most: int, x: float, y: float, **style: Any) -> Element:
    if any(east_asian_width(letter) in "WF" for letter in name):
        most = most * 6 // 10
    return tag("g", tag("title", name), _text(shortened(name, most), x, y, **style))


def _svg(width: int, height: int, title: str, parts: Sequence[Element]) -> str:
    svg = tag(
        "svg",
        tag("rect", width=width, height=height, fill="white"),
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width} {height}",
        width=width,
        role="img",
        aria_label=title,
        font_family="sans-serif",
        font_size=12,
    )
    return tostring(svg, "unicode")
