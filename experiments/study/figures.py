"""The paper's figures, and two that it lacks."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.study.claims import DISTANCE_METRICS
from experiments.study.measurements import DISTANCES, LOSSES, METRICS, POSTPROCESSORS
from experiments.study.uncertainty import interval

_RIVALS = list(POSTPROCESSORS[1:])
_COLOURS = dict(zip(_RIVALS, ("#0072b2", "#d55e00", "#009e73", "#cc79a7"), strict=True))
# Dotted and on top, since `half` ranks labels as `threshold` does, and would be hidden by it.
_HALF_LINE = {"linestyle": ":", "color": "black", "zorder": 3}


def _named(metric: str) -> str:
    return f"{metric} ↓" if metric in LOSSES else metric


def _per_data_set(title: str, names: list[str]) -> tuple[Figure, dict[str, Axes]]:
    """Panels side by side, with a line for each metric."""
    figure = Figure((max(7.5, 1.6 + 3.2 * len(names)), 7.2), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    panels[0].set_yticks(range(len(METRICS)), map(_named, METRICS))
    panels[0].set_ylim(len(METRICS) - 0.5, -0.5)
    for name, panel in zip(names, panels, strict=True):
        panel.set_title(name)
    return figure, dict(zip(names, panels, strict=True))


def _legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    return figure


def relative_to_half(split: pd.DataFrame) -> Figure:
    title = "Each metric relative to half = 1: blue is better, red is worse\nk = 10, Euclidean"
    figure, panels = _per_data_set(title, list(split["data"].unique()))
    for name, rows in split[split["distance"] == "euclidean"].groupby("data"):
        scores = rows.set_index("postprocessor")[METRICS]
        ratios = (scores.loc[_RIVALS] / scores.loc["half"]).T.to_numpy()
        better = (ratios - 1) * np.where(np.isin(METRICS, LOSSES), -1, 1)[:, None]
        panels[name].imshow(better.clip(-0.3, 0.3), "RdBu", vmin=-0.5, vmax=0.5, aspect="auto")
        panels[name].set_xticks(range(len(_RIVALS)), _RIVALS)
        for (line, column), ratio in np.ndenumerate(ratios):
            panels[name].text(column, line, f"{ratio:.2f}", ha="center", va="center")
    return figure


def by_distance(split: pd.DataFrame) -> Figure:
    """Of one data set."""
    split = split.assign(milliseconds=1000 * (split["fit_seconds"] + split["predict_seconds"]))
    figure = Figure((11.2, 3.4), layout="constrained")
    figure.suptitle(f"The three distances on {split['data'].iloc[0]}, k = 10")
    shown = [*DISTANCE_METRICS, "milliseconds"]
    panels = figure.subplots(1, len(shown), sharey=True)
    for measure, panel in zip(shown, panels, strict=True):
        for distance, marker in zip(DISTANCES, "osx", strict=True):
            rows = split[split["distance"] == distance]
            panel.plot(rows[measure], rows["postprocessor"], marker, mfc="none", label=distance)
        panel.set_title(_named(measure))
        panel.locator_params(axis="x", nbins=4)
        panel.grid(axis="y", alpha=0.3)
    panels[-1].set(title="fit and predict, ms ↓", xlim=(0, 1.1 * split["milliseconds"].max()))
    panels[0].invert_yaxis()
    return _legend(figure)


def with_intervals(gains: pd.DataFrame, names: list[str]) -> Figure:
    title = "Gain over half, with 95% intervals: pale is within noise\nk = 10, Euclidean"
    figure, panels = _per_data_set(title, names)
    for name, panel in panels.items():
        panel.axvline(0, color="black", linewidth=0.8)
        panel.set_xlabel("% better than half")
        for line in range(0, len(METRICS), 2):
            panel.axhspan(line - 0.5, line + 0.5, color="0.95", zorder=0)
        for place, rival in enumerate(_RIVALS):
            by_fold = gains.loc[name, "euclidean", rival]
            low, mean, high = np.transpose([interval(by_fold[metric]) for metric in METRICS])
            lines = np.arange(len(METRICS)) + (place - 1.5) / 5
            strength = np.where((low > 0) | (high < 0), 1, 0.3)
            panel.hlines(lines, low, high, _COLOURS[rival], alpha=strength)
            panel.scatter(mean, lines, 12, _COLOURS[rival], alpha=strength)
            panel.plot([], [], "o-", color=_COLOURS[rival], label=rival)
    return _legend(figure)


def by_k(curves: pd.DataFrame) -> Figure:
    """Of one data set."""
    figure = Figure((11.2, 7.6), layout="constrained")
    figure.suptitle(f"Each metric against k on {curves['data'].iloc[0]}, Euclidean")
    panels = figure.subplots(4, 5, sharex=True, subplot_kw={"xscale": "log"})
    for metric, panel in zip(METRICS, panels.flat, strict=True):
        for name, rows in curves.groupby("postprocessor", sort=False):
            style = _HALF_LINE if name == "half" else {"color": _COLOURS[name]}
            panel.plot(rows["k"], rows[metric], label=name, **style)
        panel.set_title(_named(metric), fontsize=10)
        panel.minorticks_off()
    panels[0, 0].set_xticks([1, 3, 10, 30, 80], ["1", "3", "10", "30", "80"])
    return _legend(figure)
