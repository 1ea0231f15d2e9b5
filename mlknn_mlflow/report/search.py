"""The report on a search: what won, how sure that is, and where it fails."""

from collections.abc import Mapping

import numpy as np

from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.metrics.intervals import intervals
from mlknn_mlflow.report.baselines import CLASSIC_NAME, baselines
from mlknn_mlflow.report.evaluation import Intervals, add_evaluation, metric_heading, span
from mlknn_mlflow.report.page import Best, HtmlTable, Report, Section
from mlknn_mlflow.report.parameters import parameter_sections
from mlknn_mlflow.report.text import number
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.wording import counted

Baselines = Mapping[str, Mapping[str, float]]


def search_report(
    search: Search, evaluation: Evaluation | None, names: list[str], test: Mapping[str, float]
) -> Report:
    """The last three are of the test rows, which may have labels that the search did not know."""
    others, bounds = baselines(search), intervals(evaluation, test) if evaluation else {}
    sections = [
        _comparison({"winner": search.leader.scores.mean, **others}),
        *parameter_sections(search),
    ]
    report = Report(
        f"Search on {search.data.name}", _summary(search, others, test, bounds), sections
    )
    if evaluation:
        add_evaluation(report, evaluation, names, test, bounds)
    explanation = "Its columns, and which rows were tested."
    report.sections.append(Section("How was the data read?", explanation, points=search.data.notes))
    return report


def _summary(
    search: Search, others: Baselines, test: Mapping[str, float], bounds: Intervals
) -> list[str]:
    best, objective = search.leader, search.settings.objective
    failed = sum(bool(trial.error) for trial in search.trials)
    spread = best.scores.spread[objective]
    against = ", ".join(f"{name} {number(scores[objective])}" for name, scores in others.items())
    floor = search.board.gain(best) - spread / np.sqrt(search.settings.folds)
    close = sum(
        not trial.sample and search.board.gain(trial) >= floor
        for trial in search.board.ranked()[1:]
    )
    tested = f"Test {objective}: {number(test.get(objective, np.nan))}"
    tested += f", 95% interval {span(bounds[objective])}." if objective in bounds else "."
    trials = counted(len(search.trials), "trial") + (f" ({failed:,} failed)" if failed else "")
    return [
        f"Best of {trials}: {best.description}.",
        f"Cross-validated {objective}: {number(best.scores.mean[objective])} ± {number(spread)} "
        f"over the folds; {against}. Other trials within one standard error: {close:,}.",
        tested if test else "No rows were held out to test it.",
    ]


def _comparison(models: Baselines) -> Section:
    rows = []
    for name, metric in METRICS.items():
        values = [scores[name] for scores in models.values()]
        best = max(values, key=metric.gain)
        cells = [Best(value) if value == best else value for value in values]
        rows.append([metric_heading(name), *cells])
    explanation = (
        "Means over the same folds, the best in bold; ↓ marks where less is better. “The common "
        "labels” gives every row the most frequent ones. The winner was picked on these folds, "
        "which flatters it."
    )
    if CLASSIC_NAME not in models:
        explanation += " Classic ML-kNN was no full trial, and this data is too large to add it."
    return Section(
        "What won, and by how much?", explanation, HtmlTable(("metric", *models), rows).halves()
    )
