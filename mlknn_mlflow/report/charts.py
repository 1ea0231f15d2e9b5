"""Draw two kinds of SVG chart: points on two axes, and rows of bars."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element, tostring

import numpy as np
import pandas as pd

from mlknn_mlflow.wording import printable, shortened

# This is the palette of Okabe and Ito, whose colours colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
_GRID = "#e2e5e9"
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 326, 30, 240
_LINE = 18
_WIDEST_NAME = 240


class Scale(NamedTuple):
    title: str
    low: float = 0.0
    high: float = 1.0
    log: bool = False

    @classmethod
    def around(cls, title: str, values: Any, log: bool = False) -> Scale:
        low, high = float(np.min(values)), float(np.max(values))
        if log:
            return cls(title, min(low / 1.2, max(low - 1, 0.8)), max(high * 1.2, high + 1), log)
        margin = (high - low) / 20 or 0.01
        return cls(title, low - margin, high + margin)

    def clamp(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def place(self, value: float, start: float, end: float) -> float:
        low, high, value = (math.log(v) if self.log else v for v in (self.low, self.high, value))
        return start + (end - start) * (value - low) / (high - low)

    def ticks(self) -> list[float]:
        if self.log:
            steps = (1,) if self.high > 300 * self.low else (1, 2, 5)
            ticks = [step * 10.0**power for power in range(10) for step in steps]
            ticks = [tick for tick in ticks if self.low <= tick <= self.high]
            if len(ticks) > 2:
                return ticks
            return [tick for tick in self._replace(log=False).ticks() if tick == round(tick)]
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
    """The texts that are shown when the pointer rests on a dot."""


def xy_chart(title: str, x: Scale, y: Scale, series: Sequence[Series]) -> str:
    named = [one for one in series if one.name]
    parts = [_text(title, _LEFT, 18, font_weight="bold"), *_axes(x, y)]
    for one in series:
        parts += _marks(one, x, y)
    left, top = _LEFT, _BOTTOM + 54
    for one in named:
        width = 24 + _width(_fitted(one.name, _RIGHT - _LEFT - 14))
        if left > _LEFT and left + width > _RIGHT + 14:
            left, top = _LEFT, top + _LINE
        parts.append(tag("circle", cx=left + 4, cy=top - 4, r=4, fill=one.colour))
        parts.append(_name(one.name, _RIGHT - _LEFT - 14, left + 12, top))
        left += width
    return _svg(_RIGHT + 14, top + 10 if named else _BOTTOM + 46, title, parts)


def bar_chart(
    title: str,
    names: Sequence[str],
    shares: Mapping[str, Sequence[float]],
    counts: Mapping[str, Sequence[int]] | None = None,
) -> str:
    """Draw a row for each name, with numbers from `counts` and bars from `shares`."""
    bar, column = 90, 140
    left = 16 + min(max(map(_width, [title, *names])), _WIDEST_NAME)
    parts = [_text(title, 0, 18, font_weight="bold")]
    tops = [28 + _LINE * row for row in range(len(names))]
    for name, top in zip(names, tops, strict=True):
        parts.append(_name(name, _WIDEST_NAME, 0, top + 10))
    for heading, numbers in (counts or {}).items():
        left += _width(heading) + 24
        parts.append(_text(heading, left - 24, 18, text_anchor="end", font_weight="bold"))
        for count, top in zip(numbers, tops, strict=True):
            parts.append(_text(f"{count:,}", left - 24, top + 10, text_anchor="end"))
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
    """Build an SVG element with escaped text. A keyword such as `font_size` becomes `font-size`."""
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
    """Draw one series. A point outside the vertical scale becomes an arrowhead at the edge."""
    values = list(series.y)
    points = [
        (x.place(across, _LEFT, _RIGHT), y.place(y.clamp(up), _BOTTOM, _TOP))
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
        if beyond := np.sign(values[place] - y.clamp(values[place])):
            base = up + 9 * beyond
            corners = f"{across:.1f},{up} {across - 5:.1f},{base} {across + 5:.1f},{base}"
            marks.append(tag("polygon", *note, points=corners, fill="none", stroke=series.colour))
        else:
            style = {"r": 3.5, "fill": series.colour, "opacity": 0.7}
            marks.append(tag("circle", *note, cx=across, cy=up, **style))
    return marks


def _text(text: str, x: float, y: float, **style: Any) -> Element:
    return tag("text", text, x=x, y=y, **style)


def _name(name: str, room: int, x: float, y: float) -> Element:
    return tag("g", tag("title", name), _text(_fitted(name, room), x, y))


def _fitted(name: str, room: int) -> str:
    shorter = (shortened(name, most) for most in range(room // 5, 3, -1))
    return next(text for text in shorter if _width(text) <= room)


def _width(text: str) -> int:
    """Estimate the width in pixels generously, because the reader's font is not known."""
    return sum(
        12
        if east_asian_width(letter) in "WF" or letter in "MWmw…"
        else 9
        if letter.isupper()
        else 7
        for letter in text
    )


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
        font_family="Helvetica, Arial, sans-serif",
        font_size=12,
    )
    return tostring(svg, "unicode")
