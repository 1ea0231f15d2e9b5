"""The sections on any model's predictions: how sure its figures are, and where it fails."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.metrics.curves import calibration, precision_by_recall
from mlknn_mlflow.report.charts import COLOURS, Scale, Series, bar_chart, xy_chart
from mlknn_mlflow.report.page import HtmlTable, Report, Section
from mlknn_mlflow.report.text import number, shortened

Intervals = Mapping[str, tuple[float, float]]
_MOST_BARS = 30
_MOST_CURVES = 5
_MOST_PAIRS = 12
_MOST_CURVE_CELLS = 2_000_000


def metric_heading(name: str) -> str:
    return name if name not in METRICS or METRICS[name].higher_is_better else f"{name} ↓"


def span(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(number, interval)) if interval else ""


def add_evaluation(
    report: Report,
    evaluation: Evaluation,
    names: list[str],
    metrics: Mapping[str, float],
    intervals: Intervals,
) -> None:
    rows = [(metric_heading(n), value, span(intervals.get(n))) for n, value in metrics.items()]
    explanation = (
        f"On {evaluation.n_rows:,} test rows, with intervals from a jackknife over them. "
        "↓ marks where less is better."
    )
    tables = HtmlTable(("metric", "value", "95% interval"), rows).halves()
    report.tables["per_label"] = evaluation.per_label(names)
    report.sections += [
        Section("How sure is that?", explanation, tables),
        _labels(report.tables["per_label"]),
    ]
    sample = evaluation.sample(_MOST_CURVE_CELLS)
    if sample.has_scores and sample.is_true.any():
        report.sections.append(_curves(sample, names))
    pairs = evaluation.confusions(names, _MOST_PAIRS)
    explanation = "Rows in which one label was missed and another was wrongly given."
    explanation += "" if len(pairs) else " There are none."
    tables = [HtmlTable.of(pairs)] if len(pairs) else []
    report.sections.append(Section("Which labels are confused?", explanation, tables))


def _labels(labels: pd.DataFrame) -> Section:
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
    whole = HtmlTable.of(worst, folded_as="Every label as a table")
    return Section("Where does it fail?", explanation, [whole], plots)


def _f1_by_support(labels: pd.DataFrame) -> str:
    names = [shortened(name, 200) for name in labels["label"]]
    dots = Series("", COLOURS[0], labels["support"], labels["f1"], notes=names)
    support = Scale.around("rows that have the label", labels["support"], log=True)
    return xy_chart("F1 against support", support, Scale("F1"), [dots])


def _curves(evaluation: Evaluation, names: list[str]) -> Section:
    plots = {"precision_recall": _precision_recall(evaluation, names)}
    explanation = "What other thresholds would give, for all labels together and for the commonest."
    if (probabilities := evaluation.predictions.probabilities) is not None:
        plots["calibration"] = _calibration(evaluation.is_true, probabilities)
        explanation += " Probabilities can be taken at their word where they follow the diagonal."
    return Section("Can the scores be trusted?", explanation, plots=plots)


def _precision_recall(evaluation: Evaluation, names: list[str]) -> str:
    labels, scores = (
        evaluation.predictions.candidates.labels,
        np.asarray(evaluation.predictions.decisions),
    )
    support, is_true = evaluation.by_label.relevant, evaluation.is_true

    def curve(name: str, colour: str, cells: np.ndarray | slice, n_relevant: int) -> Series:
        points = precision_by_recall(is_true[cells], scores[cells], n_relevant)
        return Series(name, colour, *points, line=True, dots=False)

    found = np.unique(labels[is_true])
    commonest = found[np.argsort(-support[found], kind="stable")[:_MOST_CURVES]]
    curves = [
        curve(names[label], colour, labels == label, support[label])
        for label, colour in zip(commonest, COLOURS, strict=False)
    ]
    curves.append(curve("all labels", "black", slice(None), support.sum()))
    return xy_chart("Precision against recall", Scale("recall"), Scale("precision"), curves)


def _calibration(truth: np.ndarray, probabilities: np.ndarray) -> str:
    said, happened, counts = calibration(truth, probabilities)
    notes = [f"{count:,} scores" for count in counts]
    curves = [
        Series("ideal", "#aab0b8", (0, 1), (0, 1), line=True, dots=False),
        Series("all labels", "black", said, happened, line=True, notes=notes),
    ]
    return xy_chart("Calibration", Scale("probability given"), Scale("share that was true"), curves)
