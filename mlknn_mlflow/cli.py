"""The `mlknn` command. Heavy libraries are imported inside the commands, to keep --help quick."""

import json
import logging
import math
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from mlknn_mlflow.errors import RESUME_NOTE, ClusterError, InputError

app = typer.Typer(
    help="Multi-label classification for MLflow: tune ML-kNN, register the winner, serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # `mlflow run -P test_size=0.3` arrives as --test_size.
    context_settings={"token_normalize_func": lambda token: token.replace("_", "-")},
)


def _option(help: str, panel: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar, show_default=True)


def _search(help: str) -> Any:
    return _option(help, "Search")


def _axis(help: str) -> Any:
    return _option(help, "Narrow the search (separate values by commas)", "VALUES")


Data = Annotated[str, typer.Argument(help="A file, or a data set's name such as yeast.")]
ModelUri = Annotated[str, typer.Argument(help="Such as models:/mlknn-yeast@champion, or a folder.")]
Labels = Annotated[
    str | None,
    _option(
        "A tags or class column, columns a,b,c, Class*, first:N, last:N or an XML file.", "Data"
    ),
]
Ignore = Annotated[str | None, _option("Columns to leave out, as a,b or a pattern.", "Data")]
Group = Annotated[str | None, _option("Rows that share this column's value stay together.", "Data")]
Kinds = Annotated[
    str | None,
    _option(
        "Such as zip=category,ref=id; also number, boolean, date, text, vector.", "Data", "LIST"
    ),
]
Separator = Annotated[str | None, _option("What stands between two tags, such as ' '.", "Data")]
Encoding = Annotated[str | None, _option("Such as cp1251, if it is taken for another.", "Data")]
Header = Annotated[str | None, _option("Does the first row name the columns?", "Data", "yes|no")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@app.command()
def tune(
    context: typer.Context,
    data: Data = "yeast",
    labels: Labels = None,
    test: Annotated[str | None, _option("A file of test rows.", "Data", "FILE")] = None,
    test_size: Annotated[float | None, _option("The share held out instead: 0.2.", "Data")] = None,
    ignore: Ignore = None,
    group: Group = None,
    kinds: Kinds = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    trials: Annotated[int | None, _search("Points to cross-validate: 100.")] = None,
    folds: Annotated[int | None, _search("Folds of the cross-validation: 5.")] = None,
    objective: Annotated[str | None, _search("micro_f1, or another of the 20 metrics.")] = None,
    space: Annotated[str | None, _search("wide, or paper: k, distance, postprocessor.")] = None,
    learners: Annotated[str | None, _search("mlknn, others as a,b, or all.")] = None,
    seed: Annotated[int | None, _search("Decides the splits and the search: 0.")] = None,
    timeout: Annotated[float | None, _search("Seconds after which the best so far wins.")] = None,
    resume: Annotated[str | None, _option("Go on with this search.", "Search", "RUN_ID")] = None,
    search: Annotated[str | None, _option("exact, or approximate.", "Very large data")] = None,
    scheduler: Annotated[
        str | None, _option("Compute on this Dask cluster.", "Very large data", "ADDRESS")
    ] = None,
    k: Annotated[str | None, _axis("Such as 10 or 5,10,20 or 5:30.")] = None,
    distance: Annotated[str | None, _axis("euclidean, manhattan, cosine")] = None,
    postprocessor: Annotated[str | None, _axis("half, bayes, logistic, threshold, linear")] = None,
    scaling: Annotated[str | None, _axis("none, standard, quantile, tfidf")] = None,
    feature_weights: Annotated[str | None, _axis("none, correlation, covariance")] = None,
    vote_weights: Annotated[str | None, _axis("uniform, distance")] = None,
    blend: Annotated[str | None, _axis("The ridge's share of the votes, from 0 to 1.")] = None,
    ridge: Annotated[str | None, _axis("kernel, linear")] = None,
    model_name: Annotated[str | None, _option("Default: mlknn-<data set>.", "MLflow")] = None,
    experiment: Annotated[str | None, _option("Default: MLflow's current one.", "MLflow")] = None,
    allow_explain: Annotated[
        bool,
        typer.Option(
            "--allow-explain", help="Let the endpoint show training rows.", rich_help_panel="MLflow"
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Search for the best model, log every trial to MLflow, and register the winner."""
    from mlknn_mlflow import terminal
    from mlknn_mlflow.tracking import search as searching
    from mlknn_mlflow.tracking import store

    options = {name: value for name, value in context.params.items() if name != "as_json"}
    options["client"] = options.pop("scheduler")
    with (
        _resumable(data, scheduler),
        redirect_stdout(sys.stderr),
        store.plain_errors(),
        terminal.progress() as show_progress,
    ):
        result = searching.tune(**options, on_progress=show_progress)
    if as_json:
        fields = ("run_id", "model_uri", "best_params", "cv", "test")
        registration = {"alias": result.registration.alias, "reason": result.registration.reason}
        _print_json({name: getattr(result, name) for name in fields} | registration)
    else:
        terminal.show_result(result)
    if timeout:
        sys.stdout.flush()
        _exit_now(0)


@app.command()
def predict(
    model_uri: ModelUri,
    file: Annotated[str, typer.Argument(help="Rows with the columns that the model was tuned on.")],
    output: Annotated[
        Path | None, _option("A .csv, .tsv, .jsonl or .parquet file. Default: standard output.")
    ] = None,
    top_k: Annotated[int | None, _option("Give each row its best labels, this many.")] = None,
    threshold: Annotated[float | None, _option("Give the labels likelier than this.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add the nearest rows.")] = False,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Label each row of a file."""
    from mlknn_mlflow.data import choose_output, read_rows
    from mlknn_mlflow.flavor.answers import Answers, answer
    from mlknn_mlflow.threads import one_ahead

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the draft is removed
    destination = choose_output(output, Path(file))
    as_columns = Answers.as_arrow if destination.format.holds_lists else Answers.as_text
    model = _load(model_uri)
    parts = (
        (ids, as_columns(answer(model, X, top_k, threshold, explain)))
        for X, ids in one_ahead(read_rows(file, model.schema_, encoding=encoding, header=header))
    )
    destination.write(one_ahead(parts))


@app.command()
def evaluate(
    model_uri: ModelUri,
    file: Annotated[str, typer.Argument(help="Labelled rows; a set's name gives its test rows.")],
    labels: Labels = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled rows, with all 20 metrics."""
    from mlknn_mlflow import terminal
    from mlknn_mlflow.data import load_labelled
    from mlknn_mlflow.metrics import METRICS
    from mlknn_mlflow.tracking.evaluation.outcomes import outcome_of

    model = _load(model_uri)
    X, Y, label_names = load_labelled(
        file, model.schema_, labels, separator=separator, encoding=encoding, header=header
    )
    outcome = outcome_of(model, X, Y, label_names)
    metrics = {name: value for name, value in outcome.metrics().items() if name in METRICS}
    if as_json:
        _print_json(metrics)
    else:
        terminal.show_metrics(f"Metrics on {len(Y):,} rows", metrics)
        terminal.show_labels(outcome.per_label())
    if seen := int(model.was_trained_on(X).sum()):
        print(
            f"The model was trained on {seen:,} of these rows, which flatters it.", file=sys.stderr
        )


@app.command()
def describe(
    data: Data,
    labels: Labels = None,
    ignore: Ignore = None,
    group: Group = None,
    kinds: Kinds = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Show how a table is understood, and what its labels look like."""
    from mlknn_mlflow import data as tables
    from mlknn_mlflow import terminal

    dataset = tables.load_whole(
        data,
        labels,
        ignore=ignore or (),
        group=group,
        kinds=kinds,
        separator=separator,
        encoding=encoding,
        header=header,
    )
    figures = tables.describe(dataset)
    if as_json:
        _print_json(figures)
    else:
        terminal.show_description(figures, dataset.notes)


@app.callback()
def _start(
    folder: Annotated[Path | None, typer.Option("--in", hidden=True)] = None,
) -> None:
    # `mlflow run` starts us in the project's folder, but the user's paths start from their own.
    if folder:
        os.chdir(folder)


def main() -> None:
    from mlknn_mlflow import terminal

    terminal.tolerate_any_encoding()
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    # MLflow logs a database's error with a traceback, and then raises it.
    logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)
    try:
        try:
            app(prog_name="mlknn")
        except SystemExit:
            print(end="", flush=True)  # a failure during Python's own exit cannot be caught
            raise
    except BrokenPipeError:  # as in `mlknn ... | head`
        _exit_now(1)
    except InputError as error:
        _exit_now(2, f"Error: {error}")
    except OSError as error:
        _exit_now(
            2,
            f"Error: Cannot use {error.filename or 'the output'} ({error.strerror or error}).\n"
            "Check that it exists, may be written to, and has room.",
        )


@contextmanager
def _resumable(data: str, scheduler: str | None) -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, and say how to go on with a search that was stopped."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        yield
    except (KeyboardInterrupt, InputError, ClusterError) as error:
        stopped = isinstance(error, KeyboardInterrupt)
        lines = ["Stopped." if stopped else f"Error: {error}"]
        if run_id := _run_to_resume(error):
            command = f"mlknn tune {shlex.quote(data)} --resume {run_id}"
            command += f" --scheduler {shlex.quote(scheduler)}" if scheduler else ""
            lines += ["The finished trials are kept. To go on:", f"  {command}"]
        _exit_now(130 if stopped else 2, *lines)


def _run_to_resume(error: BaseException | None) -> str | None:
    """The note may be on an earlier error: a full store also fails to end the run."""
    if error is None:
        return None
    for note in getattr(error, "__notes__", ()):
        if note.startswith(RESUME_NOTE):
            return note.removeprefix(RESUME_NOTE)
    return _run_to_resume(error.__context__)


def _exit_now(status: int, *lines: str) -> NoReturn:
    """A normal exit would wait for an abandoned trial's threads, and repeat a failed write."""
    with suppress(OSError):
        for line in lines:
            print(line, file=sys.stderr, flush=True)
    os._exit(status)


def _load(model_uri: str) -> Any:
    from mlknn_mlflow.flavor import load_model
    from mlknn_mlflow.tracking import store

    with store.plain_errors(), store.limited_patience():
        if model_uri.startswith(("models:", "runs:")):
            store.require_readable()
        return load_model(model_uri)


def _print_json(content: dict[str, Any]) -> None:
    def without_nan(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nan(entry) for key, entry in value.items()}
        return None if isinstance(value, float) and math.isnan(value) else value

    print(json.dumps(without_nan(content), indent=2, allow_nan=False))
