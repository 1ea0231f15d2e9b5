"""Everything that the command line prints: progress, tables and results."""

import codecs
import io
import json
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from mlknn_mlflow.wording import counted, number

if TYPE_CHECKING:
    import pandas as pd

    from mlknn_mlflow.metrics.intervals import Comparison
    from mlknn_mlflow.tracking.registry import Registration
    from mlknn_mlflow.tracking.result import TuneResult
    from mlknn_mlflow.tuning.search import Search
    from mlknn_mlflow.tuning.trials import Trial
    from mlknn_mlflow.workflows.monitor import MonitorResult

_BEST_TRIALS = 5
_LABELS_SHOWN = 15
_BAR_WIDTH = 24
_ASCII_SIGNS = {"█": "#", "–": "-", "−": "-", "±": "+/-", "×": "x", "…": "~"}
_STAND_IN = "mlknn_stand_in"


def _stand_in(error: Any) -> tuple[str | bytes, int]:
    """Return a replacement for a character that the output's encoding does not have."""
    character = error.object[error.start]
    # This is a byte of a file name that Python could not decode.
    if "\udc80" <= character <= "\udcff":
        return character.encode("ascii", "surrogateescape"), error.start + 1
    return _ASCII_SIGNS.get(character, ascii(character)[1:-1]), error.start + 1


codecs.register_error(_STAND_IN, _stand_in)


def tolerate_any_encoding() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_STAND_IN)


def _console() -> Console:
    # Names come from users' files, so nothing in them may be read as markup.
    return Console(markup=False, emoji=False, highlight=False)


def _say(*lines: str, style: str | None = None) -> None:
    for line in lines:
        _console().print(_printable(line), style=style, soft_wrap=True)


def _printable(text: str) -> str:
    """Replace unprintable characters before the layout, so that the columns of a table line up."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = text.encode(encoding, _STAND_IN).decode(encoding, "surrogateescape")
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def _table(*headers: str) -> Table:
    shown = map(_printable, headers)
    return Table(*shown, box=box.SIMPLE_HEAD, show_edge=False, show_header=any(headers))


@contextmanager
def progress() -> Iterator[Callable[[Search], None]]:
    from mlknn_mlflow.tracking.store import active_run_id

    columns = (TextColumn("Trials"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, TextColumn("{task.description}"), console=Console(stderr=True))

    def show(search: Search) -> None:
        if not bar.tasks:
            _say(f"{search.data.name}: {search.data.n_rows:,} training rows", style="bold")
            _say(*(f"  {note}" for note in search.data.notes))
            _say(*(f"  {name} is skipped: {why}" for name, why in search.skipped.items()))
            # The user needs this id for --resume if the process is killed.
            _say(f"Run {active_run_id()}")
            bar.add_task("", total=search.settings.trials)
            bar.start()
        if search.trials:
            objective = search.settings.objective
            best = number(search.leader.scores.mean[objective])
            done = len(search.trials)
            bar.update(bar.task_ids[0], completed=done, description=f"best {objective} {best}")

    try:
        yield show
    finally:
        if bar.tasks:
            bar.stop()


def show_result(result: TuneResult) -> None:
    from mlknn_mlflow.model import MLkNNClassifier

    count = len(result.ranked)
    _say(
        "",
        f"Best of {count:,} trials, by cross-validation" if count > 1 else "By cross-validation",
        style="bold",
    )
    _console().print(_trial_table(result))
    if failed := [trial for trial in result.ranked if trial.error]:
        _say(f"{len(failed)} failed, such as {failed[0].name}: {failed[0].error}")
    if len({trial.learner for trial in result.ranked}) > 1:
        _say("", "Each learner's best", style="bold")
        _console().print(_learner_table(result))
    if result.test:
        _say("")
        show_metrics("The winner on the test rows", result.test)
    if isinstance(result.model, MLkNNClassifier) and result.model.search == "approximate":
        recall = result.model.neighbor_recall_
        _say("", f"Its search finds {recall:.1%} of a row's ten nearest neighbours.")
    name, version, alias, reason = result.registration
    if version:
        _say("", f"Registered {name} version {version} as @{alias}.", style="bold")
    elif result.model_uri:
        _say("", f"Logged as {result.model_uri}, and not registered.", style="bold")
    else:
        _say("", "The winner cannot be stored, so only its scores are logged.", style="bold")
    _say(*result.problems, style="bold red")
    _say(reason.removeprefix(" ".join(result.problems)).strip())
    if result.deleted_rows:
        holders = [
            f"{counted(n, 'row')} in version {old}" for old, n in result.deleted_rows.items()
        ]
        _say(f"Older versions still hold rows that the table no longer has: {', '.join(holders)}.")
    _show_next_steps(result)


def show_comparison(comparison: Comparison, first: str, second: str) -> None:
    _say(f"{first} {comparison.finding} {second}:", style="bold")
    _say(f"{comparison.reason.rstrip('.')}.")


def show_promotion(registration: Registration) -> None:
    _say(f"{registration.name} version {registration.version} is @champion. {registration.reason}")


def show_monitoring(result: MonitorResult) -> None:
    from mlknn_mlflow.model.monitoring import BROKEN_COLUMN_REMEDY

    if result.metrics:
        show_metrics(f"Metrics on {counted(result.rows, 'row')}", result.metrics)
        _say("")
    if broken := [column for column in result.columns if column.problem]:
        title = f"Broken in these {result.rows:,} rows: {counted(len(broken), 'column')}"
        _say(f"{title} of {len(result.columns):,}.", style="bold red")
        _say(*(f"  {name!r}: {problem}." for name, problem in broken), BROKEN_COLUMN_REMEDY)
    else:
        _say(result.summary, style="bold red" if result.has_problem else "bold")
    _say(*result.unchecked, f"Logged as run {result.run_id}.")
    _say("Its parent run in MLflow's UI has the charts of all checks.")


def warn(line: str) -> None:
    print(_printable(line), file=sys.stderr)


def _trial_table(result: TuneResult) -> Table:
    table = _table("trial", result.objective, "± sd", "parameters")
    ranked = [trial for trial in result.ranked if not trial.error]
    shown = ranked[:_BEST_TRIALS] + [trial for trial in ranked[_BEST_TRIALS:] if trial.number == 0]
    for trial in shown:
        table.add_row(
            str(trial.number),
            number(trial.scores.mean[result.objective]),
            number(trial.scores.spread[result.objective]),
            trial.description + _screened(trial),
            style="bold" if trial is shown[0] else None,
        )
    return table


def _screened(trial: Trial) -> str:
    return f" (only screened, on {trial.sample:,} rows)" if trial.sample else ""


def _learner_table(result: TuneResult) -> Table:
    table = _table("learner", result.objective, "± sd", "trials", "seconds per trial")
    for learner in dict.fromkeys(trial.learner for trial in result.ranked):
        trials = [trial for trial in result.ranked if trial.learner == learner]
        table.add_row(
            learner + _screened(trials[0]),
            *(number(values[result.objective]) for values in trials[0].scores[:2]),
            str(len(trials)),
            f"{sum(trial.seconds for trial in trials) / len(trials):.2f}",
        )
    return table


def show_metrics(title: str, metrics: Mapping[str, float]) -> None:
    _say(title, style="bold")
    cells = [(name, number(value)) for name, value in metrics.items()]
    table = _table("", "", "", "")
    half = (len(cells) + 1) // 2
    for left, right in zip_longest(cells[:half], cells[half:], fillvalue=("", "")):
        table.add_row(*left, *right)
    _console().print(table)


def show_labels(labels: pd.DataFrame) -> None:
    """Print a table with the metrics of the most common labels."""
    figures = ["precision", "recall", "f1", "auc"]
    table = _table("label", "rows", *figures)
    for row in labels.nlargest(_LABELS_SHOWN, "support").to_dict("records"):
        values = (number(row[name]) for name in figures)
        table.add_row(_printable(row["label"]), f"{row['support']:,}", *values)
    most_common = f"The {_LABELS_SHOWN} most common of {len(labels):,} labels"
    _say("", most_common if len(labels) > _LABELS_SHOWN else "Each label", style="bold")
    _console().print(table)


def _show_next_steps(result: TuneResult) -> None:
    from mlknn_mlflow.tracking.store import is_server, shown_tracking_uri

    store = shown_tracking_uri()
    here = store == f"sqlite:///{os.getcwd()}/mlflow.db"  # noqa: PTH109
    prefix = "" if here else f"MLFLOW_TRACKING_URI={shlex.quote(store)} "
    name, version, alias, _ = result.registration
    if result.model_uri and version and alias != "champion":
        advice = "If the table is right after all, promote it" if result.problems else "Promote it"
        _say("", f"{advice} by hand:", f"  {prefix}mlknn promote {shlex.quote(result.model_uri)}")
    _say("", "Compare the trials:" if len(result.ranked) > 1 else "See the run:")
    if not is_server(store):
        _say("  mlflow ui" + ("" if here else f" --backend-store-uri {shlex.quote(store)}"))
    _say(f"  {result.page(store.rstrip('/') if is_server(store) else 'http://127.0.0.1:5000')}")
    if result.model_uri is None or (result.problems and alias != "champion"):
        return
    uri = shlex.quote(f"models:/{name}@{alias}" if alias else result.model_uri)
    _say("Serve the model:", f"  {prefix}mlflow models serve -m {uri} --env-manager local -p 5001")


def show_description(figures: Mapping[str, Any], notes: Sequence[str]) -> None:
    _say(figures["name"], style="bold")
    _say(*(f"  {note}" for note in notes), "")
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in figures["feature_kinds"].items())
    table = _table("", "")
    for name, text in {
        "rows": "{rows:,}",
        "duplicate rows": "{duplicate_rows:,}",
        "features": "{features:,} (" + kinds + ")",
        "missing values": "{missing_values:,}",
        "labels": "{labels:,}",
        "cardinality": "{cardinality:.2f} labels per row",
        "density": "{density:.3f}",
        "distinct label sets": "{distinct_label_sets:,}",
        "imbalance": "{mean_imbalance:.1f} on average, {max_imbalance:.1f} at most",
    }.items():
        table.add_row(name, text.format_map(figures))
    _console().print(table)
    _say("")
    _show_label_counts(figures["label_counts"], figures["rare_labels"])


def _show_label_counts(counts: Mapping[str, int], rare: Sequence[str]) -> None:
    table = _table("label", "rows", "")
    table.columns[1].justify = "right"
    most, too_rare = max(counts.values()), set(rare)
    for name in sorted(counts, key=lambda name: -counts[name]):
        bar = "█" * round(_BAR_WIDTH * counts[name] / most)
        remark = "too rare to learn" if name in too_rare else bar
        table.add_row(_printable(name), f"{counts[name]:,}", remark)
    _console().print(table)


def print_json(content: dict[str, Any]) -> None:
    def without_nan(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nan(entry) for key, entry in value.items()}
        return None if isinstance(value, float) and math.isnan(value) else value

    print(json.dumps(without_nan(content), indent=2, allow_nan=False))
