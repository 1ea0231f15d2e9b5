"""The top of a search's report: the answer at a glance, and what should temper it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mlknn_mlflow.metrics import METRICS
from mlknn_mlflow.report.evaluation import FEW_ROWS, Intervals
from mlknn_mlflow.report.page import Figure
from mlknn_mlflow.tuning.baselines import COMMON_NAME
from mlknn_mlflow.tuning.search import Search
from mlknn_mlflow.wording import counted, listed, number

Baselines = Mapping[str, Mapping[str, float]]
_WIDE_INTERVAL = 0.2  # as a share of the score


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
    if target := search.settings.min_precision:  # the baselines keep to no precision
        detail = f"The target is {target:g}, and the thresholds leave room for sampling error."
        return Figure(
            "Cross-validated precision", number(best.scores.mean["micro_precision"]), detail
        )
    rival = max(others, key=lambda name: METRICS[objective].gain(others[name][objective]))
    own, theirs = best.scores.mean[objective], others[rival][objective]
    gain = search.board.gain(best) - METRICS[objective].gain(theirs)
    error = best.scores.spread[objective] / np.sqrt(len(search.validation.folds))
    close = sum(
        not trial.sample and search.board.gain(trial) >= search.board.gain(best) - error
        for trial in search.board.ranked()[1:]
    )
    detail = f"Cross-validated: {number(own)} against {number(theirs)}."
    if close:
        detail += f" {counted(close, 'other trial')} came within one standard error of the winner."
    return Figure(
        f"Against {rival}",
        f"{own - theirs:+.4f}".replace("-", "−") if np.isfinite(theirs) else number(theirs),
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
    if doubtful := search.data.doubtful:
        yield f"These columns may give the labels away, and flatter the scores: {listed(doubtful)}."
    if search.board.gain(search.leader) <= search.board.goal.gain(dict(others[COMMON_NAME])):
        yield "The winner is no better than giving every row the commonest labels."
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
