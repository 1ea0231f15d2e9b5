"""The sections of a report, and their conversion to HTML and SVG files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import jinja2
import pandas as pd
from markupsafe import Markup

from mlknn_mlflow.wording import number, printable

PAGE = "report.html"


class Best(float):
    """A table cell that holds the best value of its row."""


class HtmlTable(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    folded_as: str | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, folded_as: str | None = None) -> Self:
        return cls(list(frame), list(frame.itertuples(index=False)), folded_as)

    @property
    def are_numbers(self) -> list[bool]:
        """Tell for each column whether it holds numbers."""
        return [not isinstance(cell, str) for cell in (self.rows or [self.headers])[0]]

    def halves(self) -> list[Self]:
        half = (len(self.rows) + 1) // 2
        return [self._replace(rows=rows) for rows in (self.rows[:half], self.rows[half:])]


class Section(NamedTuple):
    title: str
    explanation: str
    tables: Sequence[HtmlTable] = ()
    plots: dict[str, str] = {}  # noqa: RUF012  (never changed)
    """The SVG text of each plot, by its file name."""
    points: Sequence[str] = ()


class Figure(NamedTuple):
    """One of the headline figures at the top of the page."""

    title: str
    value: str
    detail: str
    tone: Literal["plain", "good", "bad"] = "plain"


@dataclass
class Report:
    title: str
    summary: list[str]
    sections: list[Section]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The tables that are logged as data, by name."""
    figures: list[Figure] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def files(self) -> dict[str, str]:
        """Return the content of the page and of each plot, by file name."""
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            trim_blocks=True,
            finalize=_shown,
        )
        templates.tests["best"] = lambda value: isinstance(value, Best)
        plots = {f"{name}.svg": svg for each in self.sections for name, svg in each.plots.items()}
        return {PAGE: templates.get_template("page.html").render(report=self), **plots}


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value if isinstance(value, Markup) else printable(value)
    return number(value) if isinstance(value, float) else f"{value:,}"
