"""The report on a search: what won, how sure that is, and where it fails."""

from collections.abc import Mapping

import numpy as np

from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.metrics.intervals import intervals
from mlknn_mlflow.metrics.outcome import Outcome
from mlknn_mlflow.tracking.report.markup import number, table, tag
from mlknn_mlflow.tracking.report.outcome import Intervals, add_outcome, metric_heading, span
from mlknn_mlflow.tracking.report.page import Report
from mlknn_mlflow.tracking.report.parameters import add_parameters
from mlknn_mlflow.tracking.report.rivals import CLASSIC_NAME, rivals
from mlknn_mlflow.tuning.search import Search

Rivals = Mapping[str, Mapping[str, float]]


def search_report(search: Search, outcome: Outcome | None, test: Mapping[str, float]) -> Report:
    others, bounds = rivals(search), intervals(outcome, test) if outcome else {}
    report = Report(f"Search on {search.data.name}", _summary(search, others, test, bounds))
    _add_comparison(report, {"winner": search.leader.scores.mean, **others})
    add_parameters(report, search)
    if outcome:
        add_outcome(report, outcome, test, bounds)
    notes = tag("ul", *(tag("li", note) for note in search.data.notes))
    report.add("How was the data read?", "Its columns, and which rows were tested.", notes)
    return report


def _summary(
    search: Search, others: Rivals, test: Mapping[str, float], bounds: Intervals
) -> list[str]:
    best, objective = search.leader, search.settings.objective
    failed = sum(bool(trial.error) for trial in search.trials)
    spread = best.scores.spread[objective]
    against = ", ".join(f"{name} {number(scores[objective])}" for name, scores in others.items())
    floor = search.gain(best) - spread / np.sqrt(search.settings.folds)
    close = sum(not trial.sample and search.gain(trial) >= floor for trial in search.ranked()[1:])
    tested = f"Test {objective}: {number(test.get(objective, np.nan))}"
    tested += f", 95% interval {span(bounds[objective])}." if objective in bounds else "."
    return [
        f"Best of {len(search.trials):,} trials{f' ({failed:,} failed)' if failed else ''}: "
        f"{best.description}.",
        f"Cross-validated {objective}: {number(best.scores.mean[objective])} ± {number(spread)} "
        f"over the folds; {against}. Other trials within one standard error: {close:,}.",
        tested if test else "No rows were held out to test it.",
    ]


def _add_comparison(report: Report, models: Rivals) -> None:
    rows = []
    for name, metric in METRICS.items():
        values = [scores[name] for scores in models.values()]
        best = max(values, key=metric.gain)
        cells = [tag("b" if value == best else "span", number(value)) for value in values]
        rows.append([metric_heading(name), *cells])
    explanation = (
        "Means over the same folds, the best in bold; ↓ marks where less is better. “The common "
        "labels” gives every row the most frequent ones. The winner was picked on these folds, "
        "which flatters it."
    )
    if CLASSIC_NAME not in models:
        explanation += " Classic ML-kNN was no full trial, and this data is too large to add it."
    half = len(rows) // 2
    tables = (table(("metric", *models), part) for part in (rows[:half], rows[half:]))
    report.add("What won, and by how much?", explanation, *tables)
