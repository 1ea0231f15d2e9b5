"""The sections on a search's trials: the objective against k, and which parameters mattered."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlknn_mlflow.estimators.postprocessors import POSTPROCESSORS
from mlknn_mlflow.tracking.report.charts import COLOURS, Scale, Series, bar_chart, xy_chart
from mlknn_mlflow.tracking.report.markup import number, table
from mlknn_mlflow.tracking.report.page import Report
from mlknn_mlflow.tuning.search import Search, Trial

_MOST_VALUES = 6
_FEWEST_TRIALS = 20


def add_parameters(report: Report, search: Search) -> None:
    objective = search.settings.objective
    trials = [trial for trial in search.ranked() if np.isfinite(search.gain(trial))]
    trials = [trial for trial in trials if trial.sample] or trials  # like with like
    caveat = " These are the screening trials, scored on a sample." if trials[0].sample else ""
    if voters := [trial for trial in trials if trial.learner == "mlknn"]:
        _add_k_plots(report, voters, objective, caveat)
    choices = _choices(trials)
    if not choices.columns.empty:
        scores = pd.Series([trial.scores.mean[objective] for trial in trials])
        _add_importance(report, choices, scores, objective, caveat)


def importance(choices: pd.DataFrame, scores: pd.Series) -> pd.Series:
    """The share of the variance in the trials' ranks that an additive fit loses without each."""
    ranks = (scores.rank() - scores.rank().mean()).to_numpy()
    coded = {name: pd.get_dummies(values).to_numpy(float) for name, values in choices.items()}

    def unexplained(without: str | None) -> float:
        kept = [columns for name, columns in coded.items() if name != without]
        design = np.column_stack([np.ones(len(ranks)), *kept])
        return float(np.sum((ranks - design @ np.linalg.lstsq(design, ranks)[0]) ** 2))

    losses = pd.Series({name: unexplained(name) for name in coded}) - unexplained(None)
    return (losses / (ranks @ ranks or 1)).clip(lower=0).sort_values(ascending=False)


def _add_k_plots(report: Report, trials: Sequence[Trial], objective: str, caveat: str) -> None:
    scores = [trial.scores.mean[objective] for trial in trials]
    points = pd.DataFrame(
        trial.params | {"score": score, "note": f"{number(score)}: {trial.description}"}
        for trial, score in zip(trials, scores, strict=True)
    )
    points["score"] = _without_outliers(scores)
    if points["score"].tolist() != scores:
        caveat += " Trials far worse than the rest are drawn at the edge."
    x, y = Scale.around("k", points["k"], log=True), Scale.around(objective, points["score"])
    colours = {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(POSTPROCESSORS)}
    plots = {}
    for distance, panel in points.groupby("distance"):
        series = [
            Series(name, colours[name], dots["k"], dots["score"], notes=list(dots["note"]))
            for name, dots in panel.groupby("postprocessor")
        ]
        plots[f"objective_by_k_{distance}"] = xy_chart(distance, x, y, series)
    explanation = "One dot per trial, coloured by post-processor. Point at one for its parameters."
    report.add(f"How does {objective} depend on k?", explanation + caveat, **plots)


def _without_outliers(scores: Sequence[float]) -> np.ndarray:
    """One poor trial would squeeze all others into a line. The best comes first."""
    best = scores[0]
    reach = 1.5 * np.quantile(np.abs(np.subtract(scores, best)), 0.9) or np.inf
    return np.clip(scores, best - reach, best + reach)


def _choices(trials: Sequence[Trial]) -> pd.DataFrame:
    """The parameters that varied, as text; numbers with many values fall into ranges."""
    points = pd.DataFrame([trial.params | {"learner": trial.learner} for trial in trials])
    choices = {}
    for name, values in points.loc[:, points.nunique() > 1].items():
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_VALUES:
            ranges = values.groupby(pd.qcut(values, 4, duplicates="drop"), observed=True)
            values = ranges.transform(lambda part: f"{part.min():g}–{part.max():g}")
        choices[name] = values.astype(str)
    return pd.DataFrame(choices)


def _add_importance(
    report: Report, choices: pd.DataFrame, scores: pd.Series, objective: str, caveat: str
) -> None:
    def best_of_each(name: str) -> str:
        groups = scores.groupby(choices[name], sort=False)  # the trials come best first
        return " · ".join(f"{value}: {number(own.iloc[0])} ({len(own)})" for value, own in groups)

    explanation = (
        "The search returns to what works, so a value that it seldom tried may be underrated."
    )
    names, plots = list(choices), {}
    if len(scores) >= _FEWEST_TRIALS:
        shares = importance(choices, scores)
        names = list(shares.index)
        plots["importance"] = bar_chart("parameter", names, {"share": shares.tolist()})
        explanation = (
            "A bar is the share of the differences in rank between trials that this parameter "
            f"alone explains. {explanation}"
        )
    headers = ("parameter", f"value: its best {objective} (trials)")
    values = table(headers, [(name, best_of_each(name)) for name in names])
    report.add("Which parameters mattered?", explanation + caveat, values, **plots)
