"""The report's sections on predictions: how certain the metrics are, and where the model fails."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.metrics.curves import calibration, precision_by_recall
from mlknn_mlflow.model.label_issues import find_label_issues
from mlknn_mlflow.report.charts import COLOURS, Scale, Series, bar_chart, xy_chart
from mlknn_mlflow.report.page import HtmlTable, Report, Section
from mlknn_mlflow.wording import counted, number, shortened

Intervals = Mapping[str, tuple[float, float]]
FEW_ROWS = 10
_MOST_BARS = 30
_COUNTS = {"training_rows": "training rows", "support": "test rows"}
_SHARES = {"f1": "F1", "precision": "precision", "recall": "recall", "auc": "AUC"}
_MOST_CURVES = 5
_MOST_PAIRS = 12
_MOST_CURVE_CELLS = 2_000_000

_THRESHOLDS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95
_LIKELY_ISSUE = 0.9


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
    training_rows: Sequence[int] | None = None,
) -> None:
    """Add these sections to a report. `training_rows` counts each label's rows, if known."""
    rows = [(metric_heading(n), value, span(intervals.get(n))) for n, value in metrics.items()]
    explanation = (
        f"On {evaluation.n_rows:,} test rows, with intervals from a jackknife over them. "
        "↓ marks where less is better."
    )
    tables = HtmlTable(("metric", "value", "95% interval"), rows).halves()
    labels = report.tables["per_label"] = evaluation.per_label(names)
    if training_rows is not None:
        labels["training_rows"] = training_rows
    report.sections.append(_labels(labels))
    sure = Section("How sure are the test scores?", explanation, tables)
    pairs = evaluation.confusions(names, _MOST_PAIRS)
    explanation = "Rows in which one label was missed and another was wrongly given."
    explanation += "" if len(pairs) else " There are none."
    tables = [HtmlTable.of(pairs)] if len(pairs) else []
    report.sections.append(Section("Which labels are confused?", explanation, tables))
    sample = evaluation.sample(_MOST_CURVE_CELLS)
    if sample.has_scores and sample.is_true.any():
        report.sections.append(_curves(sample, names))
    if evaluation.predictions.probabilities is not None:
        report.sections.append(threshold_section(evaluation))
    report.sections.append(sure)


def _labels(labels: pd.DataFrame) -> Section:
    worst = labels.assign(absent=labels["support"] == 0).sort_values(
        ["absent", "f1", "support"], ascending=[True, True, False]
    )
    worst = worst.filter(["label", *_COUNTS, "predicted", *_SHARES])
    shown, tested = worst.head(_MOST_BARS), labels[labels["support"] > 0]
    counts = shown.filter(list(_COUNTS)).rename(columns=_COUNTS).to_dict("list")
    shares = shown.filter(list(_SHARES)).rename(columns=_SHARES).to_dict("list")
    plots = {"per_label_plot": bar_chart("label", list(shown["label"]), shares, counts)}
    explanation = "The labels with the lowest F1 come first; those in no test row, last."
    if len(labels) > _MOST_BARS and len(tested):
        explanation += f" The bars show {_MOST_BARS} of {len(labels):,}; the dots, all that occur."
        plots["f1_by_support"] = _f1_by_rows(tested)
    tables = [HtmlTable.of(worst, folded_as="Every label as a table")]
    if "training_rows" in labels and len(labels) > _MOST_BARS and len(tested):
        tables.insert(0, _f1_by_rarity(tested))
    return Section("Where does it fail?", explanation, tables, plots)


def _f1_by_rows(labels: pd.DataFrame) -> str:
    names = [shortened(name, 200) for name in labels["label"]]
    column = "training_rows" if "training_rows" in labels else "support"
    rows = labels[column].clip(lower=1)
    dots = Series("", COLOURS[0], rows, labels["f1"], notes=names)
    across = Scale.around(f"{_COUNTS[column]} that have the label", rows, log=True)
    return xy_chart(f"F1 against {_COUNTS[column]}", across, Scale("F1"), [dots])


def _f1_by_rarity(labels: pd.DataFrame) -> HtmlTable:
    names = ["none", f"1 to {FEW_ROWS - 1}", f"{FEW_ROWS} to 29", "30 to 99", "100 or more"]
    bands = pd.cut(labels["training_rows"], [0, 1, FEW_ROWS, 30, 100, np.inf], False, names)
    groups = labels["f1"].groupby(bands, observed=True)
    rows = [(band, len(f1), f1.mean()) for band, f1 in groups]
    return HtmlTable(("training rows", "labels", "mean F1"), rows)


def _curves(evaluation: Evaluation, names: list[str]) -> Section:
    plots = {"precision_recall": _precision_recall(evaluation, names)}
    explanation = (
        "The curves show what other thresholds would give, for all labels together and for "
        "the most common ones."
    )
    if (probabilities := evaluation.predictions.probabilities) is not None:
        plots["calibration"] = _calibration(evaluation.is_true, probabilities)
        explanation += " The probabilities are well calibrated where they follow the diagonal."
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
    most_common = found[np.argsort(-support[found], kind="stable")[:_MOST_CURVES]]
    curves = [
        curve(names[label], colour, labels == label, support[label])
        for label, colour in zip(most_common, COLOURS, strict=False)
    ]
    curves.append(curve("all labels", "black", slice(None), support.sum()))
    return xy_chart("Precision against recall", Scale("recall"), Scale("precision"), curves)


def _calibration(truth: np.ndarray, probabilities: np.ndarray) -> str:
    predicted, observed, counts = calibration(truth, probabilities)
    notes = [f"{count:,} scores" for count in counts]
    curves = [
        Series("ideal", "#aab0b8", (0, 1), (0, 1), line=True, dots=False),
        Series("all labels", "black", predicted, observed, line=True, notes=notes),
    ]
    return xy_chart("Calibration", Scale("probability given"), Scale("share that was true"), curves)


def threshold_section(evaluation: Evaluation) -> Section:
    candidates, is_chosen, _, probabilities = evaluation.predictions
    choices = {"the model's own": is_chosen} | {
        f"{at:g}": np.asarray(probabilities) > at for at in _THRESHOLDS
    }
    rows = []
    for name, chosen in choices.items():
        hits, count = np.count_nonzero(chosen & evaluation.is_true), np.count_nonzero(chosen)
        handled = len(np.unique(candidates.rows[chosen])) / evaluation.n_rows
        rows.append(
            (name, hits / count if count else np.nan, hits / max(evaluation.truth.nnz, 1), handled)
        )
    explanation = (
        "On the test rows, if only the labels above this probability were applied. "
        "A row is handled if "
        "it gets a label. For a precision that holds on new rows, search with --min-precision."
    )
    table = HtmlTable(("threshold", "precision", "recall", "share of rows handled"), rows)
    return Section("What would another threshold give?", explanation, [table])


def label_issues_section(out_of_fold: Evaluation) -> Section:
    """Build the section on label issues from the out-of-fold predictions of the training rows."""
    wrong = find_label_issues([out_of_fold], _LIKELY_ISSUE)["given"].to_numpy() == 1
    labels = counted(out_of_fold.truth.nnz, "label")
    explanation = (
        f"Of the {labels} on {counted(out_of_fold.n_rows, 'training row')}, "
        f"{wrong.sum():,} have a probability under 0.1, judging by the other rows. Another "
        f"{(~wrong).sum():,} are not given, but have a probability over 0.9. Not all of these are "
        "mistakes: a rare or hard label is unlikely anywhere. The command mlknn audit lists them, "
        "and also the less certain ones."
    )
    return Section("How many labels seem wrong?", explanation)
