"""A report as it is put together, and as it is logged."""

import tempfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import pandas as pd
from mlflow import MlflowClient

from mlknn_mlflow.tracking.report.markup import section, tag

PAGE = "report.html"
_STYLE = """
body { font: 14px/1.45 sans-serif; color: #1c2127; background: white; max-width: 1060px;
       margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere }
h2 { margin: 32px 0 4px; font-size: 18px }
section div { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start }
svg { max-width: 100% }
details { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 2px 18px 2px 0; text-align: left; border-bottom: 1px solid #e2e5e9 }
"""


@dataclass
class Report:
    title: str
    summary: list[str]
    sections: list[Element] = field(default_factory=list)
    plots: dict[str, Element] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def add(self, title: str, explanation: str, *content: Element, **plots: Element) -> None:
        """Add a section. Its plots come first, and are also logged as files of those names."""
        self.plots |= plots
        self.sections.append(section(title, explanation, *plots.values(), *content))

    def html(self) -> str:
        head = tag(
            "head",
            tag("meta", charset="utf-8"),
            tag("title", self.title),
            tag("style", " ".join(_STYLE.split())),
        )
        summary = (tag("p", line) for line in self.summary)
        body = tag("body", tag("h1", self.title), *summary, *self.sections)
        return "<!doctype html>" + tostring(tag("html", head, body), "unicode", method="html")

    def log(self, client: MlflowClient, run_id: str, prefix: str = "") -> dict[str, str]:
        """Log the page, plots and tables. Return the text of the first two, by file name."""
        files = {prefix + PAGE: self.html()}
        files |= {f"{prefix}{n}.svg": tostring(plot, "unicode") for n, plot in self.plots.items()}
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            client.log_artifacts(run_id, folder)
        for name, table in self.tables.items():
            _log_table(client, run_id, table, f"{prefix}{name}.json")
        return files


def _log_table(client: MlflowClient, run_id: str, table: pd.DataFrame, name: str) -> None:
    """`log_table` would append to the table of an earlier report on this run."""
    if any(file.path == name for file in client.list_artifacts(run_id)):
        client.log_text(run_id, table.to_json(orient="split", index=False), name)
    else:
        # MLflow 3.19 calls pandas in a deprecated way, which our users can do nothing about.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            client.log_table(run_id, table, name)
