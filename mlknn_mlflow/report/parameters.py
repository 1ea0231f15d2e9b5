"""The report's sections on the trials: the objective against k, and the important parameters."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mlknn_mlflow.report.charts import COLOURS, Scale, Series, bar_chart, xy_chart
from mlknn_mlflow.report.page import HtmlTable, Section
from mlknn_mlflow.schema.cells import spell
from mlknn_mlflow.scorers.mlknn import CLASSIC
from mlknn_mlflow.scorers.registry import POSTPROCESSORS
from mlknn_mlflow.tuning.sampler import importances
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.tuning.trials import Trial
from mlknn_mlflow.wording import number

_MOST_VALUES = 6
_FEWEST_TRIALS = 20


def parameter_sections(search: Search) -> Iterator[Section]:
    objective, board = search.settings.objective, search.board
    trials = [trial for trial in board.ranked() if np.isfinite(board.gain(trial))]
    # Screening trials are only compared with each other.
    trials = [trial for trial in trials if trial.sample] or trials
    caveat = " These are the screening trials, scored on a sample." if trials[0].sample else ""
    plotted = [trial for trial in trials if trial.params.keys() >= CLASSIC.keys()]
    if len(plotted) > 1:
        yield _k_plots(plotted, objective, caveat)
    if rows := _parameter_rows(trials, objective):
        leading = [trial for trial in trials if trial.learner == search.leader.learner]
        shares = importances(search.study) if len(leading) >= _FEWEST_TRIALS else {}
        varied = _choices(leading) if shares else ()
        shares = {name: share for name, share in shares.items() if name in varied}
        yield _importance(rows, shares, objective, caveat)


def _k_plots(trials: Sequence[Trial], objective: str, caveat: str) -> Section:
    scores = [trial.scores.mean[objective] for trial in trials]
    points = pd.DataFrame(
        trial.params | {"score": score, "note": f"{number(score)}: {trial.description}"}
        for trial, score in zip(trials, scores, strict=True)
    )
    x = Scale.around("k", points["k"], log=True)
    y = Scale.around(objective, _without_outliers(scores))
    if any(y.clamp(score) != score for score in scores):
        caveat += " An arrowhead at the edge is a trial beyond the scale."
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
    """Drop very poor scores, which would flatten the plot. The scores come with the best first."""
    best = scores[0]
    reach = 1.5 * np.quantile(np.abs(np.subtract(scores, best)), 0.9) or np.inf
    return np.array([score for score in scores if abs(score - best) <= reach])


def _choices(trials: Sequence[Trial]) -> pd.DataFrame:
    """Return the parameters that varied as text. Numbers with many values are put into ranges."""
    points = pd.DataFrame([trial.params for trial in trials])
    choices = {}
    for name, values in points.loc[:, points.nunique() > 1].items():
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_VALUES:
            ranges = values.groupby(pd.qcut(values, 4, duplicates="drop"), observed=True)
            values = ranges.transform(lambda part: f"{part.min():g}–{part.max():g}")
        choices[name] = values.map(spell, na_action="ignore")
    return pd.DataFrame(choices)


def _parameter_rows(trials: Sequence[Trial], objective: str) -> list[tuple[str, str]]:
    """Build the rows for each learner separately, because k means something else for each."""

    def best_of_each(of_learner: Sequence[Trial], values: pd.Series) -> str:
        scores = pd.Series([trial.scores.mean[objective] for trial in of_learner])
        groups = scores.groupby(values, sort=False)
        return " · ".join(
            f"{value}: {number(part.iloc[0])} ({len(part)})" for value, part in groups
        )

    learners = pd.Series([trial.learner for trial in trials])
    are_several = learners.nunique() > 1
    rows = [("learner", best_of_each(trials, learners))] if are_several else []
    for learner in learners.unique():
        of_learner = [trial for trial in trials if trial.learner == learner]
        rows += [
            (f"{name} of {learner}" if are_several else str(name), best_of_each(of_learner, values))
            for name, values in _choices(of_learner).items()
        ]
    return rows


def _importance(
    rows: list[tuple[str, str]], shares: dict[str, float], objective: str, caveat: str
) -> Section:
    explanation = (
        "The search returns to what works, so a value that it seldom tried may be underrated."
    )
    plots = {}
    if shares:
        plots["importance"] = bar_chart("parameter", list(shares), {"share": list(shares.values())})
        explanation = (
            "A bar is Optuna's measure of how much a parameter sets the best trials of the winning "
            f"learner apart from its others. {explanation}"
        )
    headers = ("parameter", f"value: its best {objective} (trials)")
    return Section(
        "Which parameters mattered?", explanation + caveat, [HtmlTable(headers, rows)], plots
    )
