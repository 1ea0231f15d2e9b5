"""The report on a search: what won, how sure that is, and where it fails."""

from collections.abc import Mapping

from mlknn_mlflow.metrics import METRICS, Evaluation
from mlknn_mlflow.metrics.intervals import intervals
from mlknn_mlflow.report.decisions import doubts_section
from mlknn_mlflow.report.evaluation import add_evaluation, metric_heading
from mlknn_mlflow.report.glance import Baselines, gain_figure, score_figure, summary, warnings
from mlknn_mlflow.report.page import Best, HtmlTable, Report, Section
from mlknn_mlflow.report.parameters import parameter_sections
from mlknn_mlflow.tuning.baselines import CLASSIC_NAME, baselines
from mlknn_mlflow.tuning.search import Search

MAIN_METRICS = ("micro_f1", "macro_f1", "hamming_loss", "average_precision")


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
    report.sections += [doubts_section(out_of_sample)] if out_of_sample else []
    report.sections += parameter_sections(search)
    explanation = "Its columns, and which rows were tested."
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
        "which flatters it."
    )
    if CLASSIC_NAME not in models:
        explanation += " Classic ML-kNN was no full trial, and this data is too large to add it."
    leading = [rows.pop(name) for name in dict.fromkeys([objective, *MAIN_METRICS])]
    main = HtmlTable(("metric", *models), leading)
    rest = HtmlTable(main.headers, list(rows.values()), folded_as="The other metrics")
    return Section("What won, and by how much?", explanation, [main, rest])
