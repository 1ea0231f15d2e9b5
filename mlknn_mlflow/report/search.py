"""The report on a search: which model won, how certain that is, and where it fails."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.metrics.intervals import intervals
from mlknn_mlflow.report.evaluation import (
    FEW_ROWS,
    Intervals,
    add_evaluation,
    label_issues_section,
    metric_heading,
)
from mlknn_mlflow.report.page import Best, Figure, HtmlTable, Report, Section
from mlknn_mlflow.report.parameters import parameter_sections
from mlknn_mlflow.tuning.baselines import CLASSIC_NAME, COMMON_NAME, baselines
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.wording import counted, listed, number

MAIN_METRICS = ("micro_f1", "macro_f1", "hamming_loss", "average_precision")

Baselines = Mapping[str, Mapping[str, float]]
_WIDE_INTERVAL = 0.2  # An interval counts as wide from this share of the score.


def search_report(
    search: Search,
    evaluation: Evaluation | None,
    names: list[str],
    test: Mapping[str, float],
    out_of_sample: Evaluation | None,
) -> Report:
    """Build the report.

    `evaluation`, `names` and `test` describe the test rows, which may have labels that the search
    did not know. `out_of_sample` describes the training rows.
    """
    data, others = search.data, baselines(search)
    bounds = intervals(evaluation, test, data.test_groups) if evaluation else {}
    known = dict(zip(data.label_names, data.labels.sum(axis=0).tolist(), strict=True))
    training_rows = [int(known.get(name, 0)) for name in names]
    report = Report(f"Search on {data.name}", summary(search, len(names)), [])
    report.figures += [score_figure(search, test, bounds), gain_figure(search, others)]
    report.warnings += warnings(search, others, bounds, training_rows)
    if evaluation:
        add_evaluation(report, evaluation, names, test, bounds, training_rows)
    models = {"winner": search.leader.scores.mean, **others}
    report.sections.insert(0, _comparison(models, search.settings.objective))
    report.sections += [label_issues_section(out_of_sample)] if out_of_sample else []
    report.sections += parameter_sections(search)
    explanation = "This is how the columns were read, and which rows were held out."
    report.sections.append(Section("How was the data read?", explanation, points=search.data.notes))
    return report


def _comparison(models: Baselines, objective: str) -> Section:
    rows = {}
    for name, metric in METRICS.items():
        values = [scores[name] for scores in models.values()]
        best = max(values, key=metric.gain)
        cells = [Best(value) if value == best else value for value in values]
        rows[name] = [metric_heading(name), *cells]
    explanation = (
        "Means over the same folds, the best in bold; ↓ marks where less is better. “The common "
        "labels” gives every row the most frequent ones. The winner was picked on these folds, "
        "so its score is optimistic."
    )
    if CLASSIC_NAME not in models:
        explanation += " Classic ML-kNN was not a full trial, and this data is too large to add it."
    leading = [rows.pop(name) for name in dict.fromkeys([objective, *MAIN_METRICS])]
    main = HtmlTable(("metric", *models), leading)
    rest = HtmlTable(main.headers, list(rows.values()), folded_as="The other metrics")
    return Section("What won, and by how much?", explanation, [main, rest])


def summary(search: Search, n_labels: int) -> list[str]:
    data, best = search.data, search.leader
    return [
        f"Best of {counted(len(search.trials), 'trial')}: {best.description}.",
        f"{counted(data.n_rows, 'training row')}, {counted(data.n_test_rows, 'test row')}, "
        f"{counted(n_labels, 'label')}.",
    ]


def score_figure(search: Search, test: Mapping[str, float], bounds: Intervals) -> Figure:
    objective = search.settings.objective
    if not test:
        score = number(search.leader.scores.mean[objective])
        return Figure(f"Cross-validated {objective}", score, "No rows were held out to test it.")
    detail = f"Measured on {counted(search.data.n_test_rows, 'row')} that the search never saw."
    if objective in bounds:
        detail = "95% interval {} to {}. ".format(*map(number, bounds[objective])) + detail
    if target := search.settings.min_precision:
        detail += f" The precision is {number(test['micro_precision'])}; the target, {target:g}."
    if not METRICS[objective].higher_is_better:
        detail += " Less is better."
    return Figure(f"Test {objective}", number(test[objective]), detail)


def gain_figure(search: Search, others: Baselines) -> Figure:
    objective, best = search.settings.objective, search.leader
    # The baselines do not have to reach the minimum precision.
    if target := search.settings.min_precision:
        detail = f"The target is {target:g}, and the thresholds leave room for sampling error."
        return Figure(
            "Cross-validated precision", number(best.scores.mean["micro_precision"]), detail
        )
    rival = max(others, key=lambda name: METRICS[objective].gain(others[name][objective]))
    ours, theirs = best.scores.mean[objective], others[rival][objective]
    gain = search.board.gain(best) - METRICS[objective].gain(theirs)
    error = best.scores.spread[objective] / np.sqrt(len(search.validation.folds))
    close = sum(
        not trial.sample and search.board.gain(trial) >= search.board.gain(best) - error
        for trial in search.board.ranked()[1:]
    )
    detail = f"Cross-validated: {number(ours)} against {number(theirs)}."
    if close:
        detail += f" {counted(close, 'other trial')} came within one standard error of the winner."
    return Figure(
        f"Against {rival}",
        f"{ours - theirs:+.4f}".replace("-", "−") if np.isfinite(theirs) else number(theirs),
        detail,
        "good" if gain > error else "bad" if gain < -error else "plain",
    )


def promotion_figure(name: str, version: str | None, alias: str | None, reason: str) -> Figure:
    if alias is None:
        return Figure("Promotion", "Not registered", reason)
    detail = f"Version {version} of {name}. {reason}"
    return Figure("Promotion", alias.title(), detail, "good" if alias == "champion" else "plain")


def warnings(
    search: Search, others: Baselines, bounds: Intervals, training_rows: Sequence[int]
) -> Iterator[str]:
    objective = search.settings.objective
    if possible_leaks := search.data.possible_leaks:
        yield f"These columns may leak the labels and inflate the scores: {listed(possible_leaks)}."
    if search.board.gain(search.leader) <= search.board.goal.gain(dict(others[COMMON_NAME])):
        yield "The winner is no better than giving every row the most common labels."
    low, high = bounds.get(objective, (0, 0))
    if high - low > _WIDE_INTERVAL * (high + low) / 2:
        yield "The test score is uncertain: its interval is wide. More test rows would narrow it."
    if rare := sum(count < FEW_ROWS for count in training_rows):
        yield (
            f"{rare:,} of {counted(len(training_rows), 'label')} {'has' if rare == 1 else 'have'} "
            f"fewer than {FEW_ROWS} training rows, which is seldom enough to learn from."
        )
    if failed := [trial for trial in search.trials if trial.error]:
        yield f"{counted(len(failed), 'trial')} failed, such as {failed[0].name}: {failed[0].error}"
