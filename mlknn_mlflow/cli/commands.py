"""The commands."""

import json
import math
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mlknn_mlflow import __version__
from mlknn_mlflow.cli import models
from mlknn_mlflow.cli.exits import exit_now, resumable
from mlknn_mlflow.cli.options import (
    Data,
    Encoder,
    Encoding,
    Experiment,
    Group,
    Header,
    Ignore,
    Json,
    Kinds,
    Labels,
    ModelName,
    ModelUri,
    Promote,
    Register,
    RunName,
    Separator,
    Tags,
    Test,
    TestSize,
    Time,
    axis_option,
    keywords,
    learner_option,
    option,
    read_bar,
    require_labels,
    search_option,
)

if TYPE_CHECKING:
    from mlknn_mlflow.tracking.result import TuneResult

app = typer.Typer(
    help="Multi-label classification for MLflow: tune ML-kNN, register the winner, serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # `mlflow run -P test_size=0.3` arrives as --test_size.
    context_settings={"token_normalize_func": lambda token: token.replace("_", "-")},
)


@app.command()
def tune(
    context: typer.Context,
    data: Annotated[
        str | None,
        typer.Argument(help="A file, or a data set's name. Default: yeast, or what --resume had."),
    ] = None,
    labels: Labels = None,
    test: Test = None,
    test_size: TestSize = None,
    ignore: Ignore = None,
    group: Group = None,
    time: Time = None,
    kinds: Kinds = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    encoder: Encoder = None,
    trials: Annotated[int | None, search_option("Points to cross-validate: 100.")] = None,
    folds: Annotated[int | None, search_option("Folds of the cross-validation: 5.")] = None,
    objective: Annotated[str | None, search_option("micro_f1, or another metric.")] = None,
    min_precision: Annotated[
        float | None, search_option("Such as 0.9: the most recall at this precision.")
    ] = None,
    space: Annotated[
        str | None, search_option("wide, or paper: k, distance, postprocessor.")
    ] = None,
    learners: Annotated[
        str | None, search_option("mlknn, others as a,b, all, or your own as MODULE:NAME.")
    ] = None,
    seed: Annotated[int | None, search_option("Decides the splits and the search: 0.")] = None,
    timeout: Annotated[
        float | None, search_option("Seconds after which the best so far wins.")
    ] = None,
    resume: Annotated[str | None, option("Go on with this search.", "Search", "RUN_ID")] = None,
    search: Annotated[str | None, option("exact, or approximate.", "Very large data")] = None,
    scheduler: Annotated[
        str | None, option("Compute on this Dask cluster.", "Very large data", "ADDRESS")
    ] = None,
    k: Annotated[str | None, axis_option("Such as 10 or 5,10,20 or 5:30.")] = None,
    distance: Annotated[str | None, axis_option("euclidean, manhattan, cosine")] = None,
    postprocessor: Annotated[
        str | None, axis_option("half, bayes, logistic, threshold, linear, learned")
    ] = None,
    scaling: Annotated[str | None, axis_option("none, standard, quantile, tfidf")] = None,
    feature_weights: Annotated[str | None, axis_option("none, correlation, covariance")] = None,
    vote_weights: Annotated[str | None, axis_option("uniform, distance")] = None,
    blend: Annotated[
        str | None, axis_option("The partner's share beside the votes, from 0 to 1.")
    ] = None,
    partner: Annotated[str | None, axis_option("ridge, trees")] = None,
    ridge: Annotated[str | None, axis_option("kernel, linear")] = None,
    base: Annotated[str | None, learner_option("logistic, svm, knn")] = None,
    C: Annotated[str | None, learner_option("The inverse penalty, such as 1,10.", "--C")] = None,
    kernel: Annotated[str | None, learner_option("rbf, linear")] = None,
    chains: Annotated[str | None, learner_option("The orders of classifier_chain.")] = None,
    code_size: Annotated[str | None, learner_option("Of ecoc.")] = None,
    max_depth: Annotated[str | None, learner_option("Of mldt.")] = None,
    min_samples_leaf: Annotated[str | None, learner_option("Of mldt.")] = None,
    promote: Promote = None,
    register: Register = None,
    model_name: ModelName = None,
    experiment: Experiment = None,
    run_name: RunName = None,
    tag: Tags = None,
    allow_explain: Annotated[
        bool,
        typer.Option(
            "--allow-explain", help="Let the endpoint show training rows.", rich_help_panel="MLflow"
        ),
    ] = False,
    column_signature: Annotated[
        bool,
        typer.Option(
            "--column-signature",
            help="List the input columns in the signature, as MLServer needs.",
            rich_help_panel="MLflow",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Search for the best model, log every trial to MLflow, and register the winner."""
    require_labels(None if resume else data, labels, encoding, header)
    from mlknn_mlflow.workflows.tune import tune

    if data is None and not resume:
        data = context.params["data"] = "yeast"
    command = ["mlknn", "tune", *filter(None, [data])]
    _run(tune, context, resumable(command, scheduler))
    if timeout:
        sys.stdout.flush()
        exit_now(0)


@app.command()
def retrain(
    context: typer.Context,
    model_uri: ModelUri,
    data: Annotated[str, typer.Argument(help="Today's whole table.")],
    labels: Labels = None,
    test: Test = None,
    test_size: TestSize = None,
    group: Group = None,
    time: Time = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    promote: Promote = "auto",
    register: Register = True,
    model_name: Annotated[str | None, option("Default: the model's own.", "MLflow")] = None,
    experiment: Experiment = None,
    run_name: RunName = None,
    tag: Tags = None,
    as_json: Json = False,
) -> None:
    """Fit a model's recipe on today's table. It replaces the champion unless it is worse."""
    from mlknn_mlflow.workflows.retrain import retrain

    _run(retrain, context, resumable(None, None))


def _run(
    workflow: Callable[..., "TuneResult"],
    context: typer.Context,
    guard: AbstractContextManager[None],
) -> None:
    from mlknn_mlflow.cli import terminal
    from mlknn_mlflow.tracking import store

    with guard, redirect_stdout(sys.stderr), store.plain_errors(), terminal.progress() as show:
        result = workflow(**keywords(context), on_progress=show)
    if not context.params["as_json"]:
        terminal.show_result(result)
        return
    fields = {
        name: getattr(result, name) for name in ("run_id", "model_uri", "best_params", "cv", "test")
    }
    fields |= {"alias": result.registration.alias, "reason": result.registration.reason}
    fields |= {"contest": result.contest._asdict()}
    _print_json(
        fields | ({"deleted_rows": result.deleted_rows} if "model_uri" in context.params else {})
    )


@app.command()
def compare(
    context: typer.Context,
    model_uri: ModelUri,
    other_uri: Annotated[str, typer.Argument(help="The model to beat, of any flavor.")],
    data: Annotated[str, typer.Argument(help="Labelled rows; a set's name gives its test rows.")],
    labels: Labels = None,
    objective: Annotated[str | None, option("Default: the second model's.")] = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Say whether the first model is better than the second, on rows that are new to both."""
    from mlknn_mlflow.cli import terminal
    from mlknn_mlflow.tracking.store import reading_models
    from mlknn_mlflow.workflows.compare import compare

    with reading_models(model_uri, other_uri):
        contest = compare(**keywords(context))
    if as_json:
        _print_json(contest._asdict())
    else:
        terminal.show_contest(contest, model_uri, other_uri)


@app.command()
def promote(
    model_uri: Annotated[
        str, typer.Argument(help="Such as models:/NAME/3 or models:/NAME@previous.")
    ],
) -> None:
    """Make a version the champion. The one that it displaces becomes @previous."""
    from mlknn_mlflow.cli import terminal
    from mlknn_mlflow.tracking import store
    from mlknn_mlflow.workflows.promote import promote

    with store.plain_errors():
        terminal.show_promotion(promote(model_uri))


@app.command()
def predict(
    model_uri: ModelUri,
    file: Annotated[str, typer.Argument(help="Rows with the columns that the model was tuned on.")],
    output: Annotated[
        Path | None, option("A .csv, .tsv, .jsonl or .parquet file. Default: standard output.")
    ] = None,
    top_k: Annotated[int | None, option("Give each row its best labels, this many.")] = None,
    threshold: Annotated[float | None, option("Give the labels likelier than this.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the nearest rows, and what drove each label.")
    ] = False,
    details: Annotated[
        bool, typer.Option("--details", help="Add the labels to review, and each row's novelty.")
    ] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column of probabilities for each label.")
    ] = False,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Label each row of a file."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the draft is removed
    with models.loading(model_uri) as load:
        from mlknn_mlflow.data import choose_output, read_rows
        from mlknn_mlflow.flavor.answers import Answers, answer
        from mlknn_mlflow.model.drift import Drift
        from mlknn_mlflow.threads import one_ahead

        destination = choose_output(output, Path(file))
        model = load()
    as_columns = Answers.as_arrow if destination.format.holds_lists else Answers.as_text
    drift = Drift(model, are_true=False)

    def answered(X: Any) -> dict[str, Any]:
        answers = answer(model, X, top_k, threshold, explain, details, probabilities)
        is_own_choice = top_k is None and threshold is None
        drift.add(X, answers.best_first.candidates.labels if is_own_choice else None)
        return as_columns(answers)

    rows = one_ahead(read_rows(file, model.schema_, encoding=encoding, header=header))
    destination.write(one_ahead((ids, answered(X)) for X, ids in rows))
    if warning := drift.warning():
        print(warning, file=sys.stderr)


@app.command()
def audit(
    context: typer.Context,
    data: Data,
    labels: Labels = None,
    output: Annotated[
        Path | None, option("A .csv, .tsv, .jsonl or .parquet file. Default: standard output.")
    ] = None,
    model: Annotated[
        str | None,
        option("Use this model's recipe, in place of a short search.", None, "MODEL_URI"),
    ] = None,
    ignore: Ignore = None,
    group: Group = None,
    kinds: Kinds = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    encoder: Encoder = None,
) -> None:
    """List the labels that are likeliest to be missing or wrong, most doubtful first."""
    from mlknn_mlflow.data import choose_output
    from mlknn_mlflow.tracking.store import reading_models
    from mlknn_mlflow.workflows.audit import audit

    destination, options = choose_output(output, Path(data), "audit"), keywords(context)
    del options["output"]
    with reading_models(model or ""), redirect_stdout(sys.stderr):
        found = audit(**options)
    wrong, found["score"] = int(found["given"].sum()), found["score"].round(4)
    if not destination.format.holds_lists:
        found["neighbors"] = found["neighbors"].map("|".join)
    destination.write([(found[[]], dict(found.items()))])
    print(
        f"Less likely than not: {wrong:,} labels that are given, and {len(found) - wrong:,} that "
        "are missing." + " Start at the top; mistakes thin out further down." * (len(found) > 0),
        file=sys.stderr,
    )


@app.command()
def evaluate(
    model_uri: ModelUri,
    file: Annotated[str, typer.Argument(help="Labelled rows; a set's name gives its test rows.")],
    labels: Labels = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    fail_under: Annotated[
        str | None,
        option("Exit with 1 if the objective is worse than this; or METRIC=VALUE.", None, "VALUE"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled rows, with every metric and for each label."""
    with models.loading(model_uri) as load:
        from mlknn_mlflow.cli import terminal
        from mlknn_mlflow.data import load_labelled
        from mlknn_mlflow.metrics import METRICS, metrics_of
        from mlknn_mlflow.model.classifier import evaluate, objective_of
        from mlknn_mlflow.model.drift import Drift

        model = load()
    bar = read_bar(fail_under, objective_of(model, "micro_f1")) if fail_under else None
    X, truth, label_names, _ = load_labelled(
        file, model.schema_, labels, separator=separator, encoding=encoding, header=header
    )
    evaluation = evaluate(model, X, truth, label_names)
    metrics, per_label = metrics_of(evaluation), evaluation.per_label(label_names)
    if as_json:
        _print_json(metrics | {"per_label": per_label.set_index("label").to_dict("index")})
    else:
        terminal.show_metrics(f"Metrics on {evaluation.n_rows:,} rows", metrics)
        terminal.show_labels(per_label)
    if seen := int(model.was_trained_on(X).sum()):
        print(
            f"The model was trained on {seen:,} of these rows, which flatters it.", file=sys.stderr
        )
    drift = Drift(model, are_true=True)
    drift.add(X, truth.indices)
    if warning := drift.warning():
        print(warning, file=sys.stderr)
    if bar and not METRICS[bar[0]].gain(metrics[bar[0]]) >= METRICS[bar[0]].gain(bar[1]):
        print(f"Failed: {bar[0]} is {metrics[bar[0]]:.4f}, worse than {bar[1]:g}.", file=sys.stderr)
        raise typer.Exit(1)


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
    from mlknn_mlflow.cli import terminal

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


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mlknn-mlflow {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    folder: Annotated[Path | None, typer.Option("--in", hidden=True)] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    # `mlflow run` starts us in the project's folder, but the user's paths start from their own.
    if folder:
        os.chdir(folder)


def _print_json(content: dict[str, Any]) -> None:
    def without_nan(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nan(entry) for key, entry in value.items()}
        return None if isinstance(value, float) and math.isnan(value) else value

    print(json.dumps(without_nan(content), indent=2, allow_nan=False))
