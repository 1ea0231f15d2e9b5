"""The sections on a search's trials: the objective against k, and which parameters mattered."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mlknn_mlflow.report.charts import COLOURS, Scale, Series, bar_chart, xy_chart
from mlknn_mlflow.report.page import HtmlTable, Section
from mlknn_mlflow.report.text import number
from mlknn_mlflow.scorers.mlknn import CLASSIC
from mlknn_mlflow.scorers.registry import POSTPROCESSORS
from mlknn_mlflow.tuning.sampler import importances
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.trials import Trial

_MOST_VALUES = 6
_FEWEST_TRIALS = 20


def parameter_sections(search: Search) -> Iterator[Section]:
    objective, board = search.settings.objective, search.board
    trials = [trial for trial in board.ranked() if np.isfinite(board.gain(trial))]
    trials = [trial for trial in trials if trial.sample] or trials  # like with like
    caveat = " These are the screening trials, scored on a sample." if trials[0].sample else ""
    if plotted := [trial for trial in trials if trial.params.keys() >= CLASSIC.keys()]:
        yield _k_plots(plotted, objective, caveat)
    if not (choices := _choices(trials)).columns.empty:
        is_enough = (
            sum(trial.learner == search.leader.learner for trial in trials) >= _FEWEST_TRIALS
        )
        shares = importances(search.study) if is_enough else {}
        scores = pd.Series([trial.scores.mean[objective] for trial in trials])
        yield _importance(choices, scores, shares, objective, caveat)


def _k_plots(trials: Sequence[Trial], objective: str, caveat: str) -> Section:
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
    return Section(f"How does {objective} depend on k?", explanation + caveat, plots=plots)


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


def _importance(
    choices: pd.DataFrame, scores: pd.Series, shares: dict[str, float], objective: str, caveat: str
) -> Section:
    def best_of_each(name: str) -> str:
        groups = scores.groupby(choices[name], sort=False)  # the trials come best first
        return " · ".join(f"{value}: {number(own.iloc[0])} ({len(own)})" for value, own in groups)

    explanation = (
        "The search returns to what works, so a value that it seldom tried may be underrated."
    )
    shares, plots = {name: share for name, share in shares.items() if name in choices}, {}
    if shares:
        plots["importance"] = bar_chart("parameter", list(shares), {"share": list(shares.values())})
        explanation = (
            "A bar is Optuna's measure of how much a parameter sets the best trials of the winning "
            f"learner apart from its others. {explanation}"
        )
    headers = ("parameter", f"value: its best {objective} (trials)")
    rows = [(name, best_of_each(name)) for name in dict.fromkeys([*shares, *choices])]
    return Section(
        "Which parameters mattered?", explanation + caveat, [HtmlTable(headers, rows)], plots
    )
