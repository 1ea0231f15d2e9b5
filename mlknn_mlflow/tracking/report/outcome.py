"""The sections on any model's predictions: how sure its figures are, and where it fails."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.metrics.curves import calibration, precision_by_recall
from mlknn_mlflow.metrics.intervals import RESAMPLES
from mlknn_mlflow.metrics.outcome import Outcome
from mlknn_mlflow.tracking.report.charts import COLOURS, Scale, Series, bar_chart, xy_chart
from mlknn_mlflow.tracking.report.markup import frame_table, number, shortened, table, tag
from mlknn_mlflow.tracking.report.page import Report

Intervals = Mapping[str, tuple[float, float]]
_MOST_BARS = 30
_MOST_CURVES = 5
_MOST_PAIRS = 12
_MOST_CURVE_CELLS = 2_000_000


def metric_heading(name: str) -> str:
    return name if name not in METRICS or METRICS[name].higher_is_better else f"{name} ↓"


def span(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(number, interval)) if interval else ""


def add_outcome(
    report: Report, outcome: Outcome, metrics: Mapping[str, float], intervals: Intervals
) -> None:
    rows = [(metric_heading(n), value, span(intervals.get(n))) for n, value in metrics.items()]
    half = (len(rows) + 1) // 2
    report.add(
        "How sure is that?",
        f"On {len(outcome.truth):,} test rows, with intervals from {RESAMPLES} bootstrap "
        "resamples of them. ↓ marks where less is better.",
        *(table(("metric", "value", "95% interval"), part) for part in (rows[:half], rows[half:])),
    )
    _add_labels(report, outcome.per_label())
    _add_curves(report, outcome.sample(_MOST_CURVE_CELLS))
    pairs = outcome.confusions(_MOST_PAIRS)
    report.add(
        "Which labels are confused?",
        "Rows in which one label was missed and another was wrongly given.",
        frame_table(pairs) if len(pairs) else tag("p", "There are none."),
    )


def _add_labels(report: Report, labels: pd.DataFrame) -> None:
    report.tables["per_label"] = labels
    mistakes = (labels["support"] + labels["predicted"]) * (1 - labels["f1"])
    worst = labels.loc[mistakes.sort_values(ascending=False, kind="stable").index]
    shown = worst.head(_MOST_BARS)
    names = [f"{row.label} ({row.support:,})" for row in shown.itertuples()]
    shares = shown.drop(columns=["label", "support", "predicted"]).to_dict("list")
    plots = {"per_label_plot": bar_chart("label (rows that have it)", names, shares)}
    explanation = "The labels with the most mistakes come first."
    if len(labels) > _MOST_BARS and labels["support"].any():
        explanation += f" The bars show {_MOST_BARS} of {len(labels):,}; the dots, all that occur."
        plots["f1_by_support"] = _f1_by_support(labels[labels["support"] > 0])
    whole = tag("details", tag("summary", "Every label as a table"), frame_table(worst))
    report.add("Where does it fail?", explanation, whole, **plots)


def _f1_by_support(labels: pd.DataFrame) -> Element:
    names = [shortened(name, 200) for name in labels["label"]]
    dots = Series("", COLOURS[0], labels["support"], labels["f1"], notes=names)
    support = Scale.around("rows that have the label", labels["support"], log=True)
    return xy_chart("F1 against support", support, Scale("F1"), [dots])


def _add_curves(report: Report, outcome: Outcome) -> None:
    if outcome.scores is None or not outcome.truth.any():
        return
    plots = {"precision_recall": _precision_recall(outcome, outcome.scores)}
    explanation = "What other cuts would give, for all labels together and for the commonest."
    if outcome.probabilities is not None:
        plots["calibration"] = _calibration(outcome.truth, outcome.probabilities)
        explanation += " Probabilities can be taken at their word where they follow the diagonal."
    report.add("Can the scores be trusted?", explanation, **plots)


def _precision_recall(outcome: Outcome, scores: np.ndarray) -> Element:
    def curve(name: str, colour: str, labels: int | slice) -> Series:
        points = precision_by_recall(outcome.truth[:, labels], scores[:, labels])
        return Series(name, colour, *points, line=True, dots=False)

    support = outcome.truth.sum(axis=0)
    commonest = np.argsort(-support, kind="stable")[: min(_MOST_CURVES, (support > 0).sum())]
    curves = [curve(outcome.names[j], COLOURS[place], j) for place, j in enumerate(commonest)]
    curves.append(curve("all labels", "black", slice(None)))
    return xy_chart("Precision against recall", Scale("recall"), Scale("precision"), curves)


def _calibration(truth: np.ndarray, probabilities: np.ndarray) -> Element:
    said, happened, counts = calibration(truth, probabilities)
    notes = [f"{count:,} scores" for count in counts]
    curves = [
        Series("ideal", "#aab0b8", (0, 1), (0, 1), line=True, dots=False),
        Series("all labels", "black", said, happened, line=True, notes=notes),
    ]
    return xy_chart("Calibration", Scale("probability given"), Scale("share that was true"), curves)
