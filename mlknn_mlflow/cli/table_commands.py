"""The commands that label, score or describe a table."""

import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from mlknn_mlflow.cli import models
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
    LabelledRows,
    Labels,
    ModelUri,
    Output,
    Separator,
    keywords,
    option,
    read_minimum,
    switch,
)
from mlknn_mlflow.cli.terminal import print_json


def predict(
    model_uri: ModelUri,
    file: Annotated[
        str, typer.Argument(help="A file with the columns that the model was trained on.")
    ],
    output: Output = None,
    top_k: Annotated[
        int | None, option("Give each row this number of its most probable labels.")
    ] = None,
    threshold: Annotated[
        float | None, option("Give the labels whose probability is above this value.")
    ] = None,
    explain: Annotated[
        bool, switch("--explain", "Add the nearest training rows and the reasons for each label.")
    ] = False,
    details: Annotated[
        bool, switch("--details", "Add the labels to review, and each row's novelty.")
    ] = False,
    probabilities: Annotated[
        bool, switch("--probabilities", "Add a column of probabilities for each label.")
    ] = False,
    encoding: Encoding = None,
    header: Header = None,
) -> None:
    """Predict the labels of each row of a file."""
    # Stopping the process must remove the unfinished output file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with models.loading(model_uri) as load:
        from mlknn_mlflow.data import choose_output, read_rows
        from mlknn_mlflow.flavor.answers import Answers, answer
        from mlknn_mlflow.model.monitoring import Monitor
        from mlknn_mlflow.threads import one_ahead

        destination = choose_output(output, Path(file))
        model = load()
    as_columns = Answers.as_arrow if destination.format.holds_lists else Answers.as_text
    watcher = Monitor(model)

    def answered(X: Any) -> dict[str, Any]:
        answers = answer(model, X, top_k, threshold, explain, details, probabilities)
        watcher.add_rows(X)
        if top_k is None and threshold is None:  # Only the model's own choice has usual rates.
            watcher.add_predictions(answers.best_first.candidates.labels, X.shape[0])
        return as_columns(answers)

    rows = one_ahead(read_rows(file, model.schema_, encoding=encoding, header=header))
    destination.write(one_ahead((ids, answered(X)) for X, ids in rows))
    _warn(watcher.findings().warning)


def audit(
    context: typer.Context,
    data: Data,
    labels: Labels = None,
    output: Output = None,
    model: Annotated[
        str | None,
        option("Use this model's parameters instead of a short search.", None, "MODEL_URI"),
    ] = None,
    ignore: Ignore = None,
    group: Group = None,
    kinds: Kinds = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    encoder: Encoder = None,
) -> None:
    """List the labels that are probably missing or wrong, the most likely errors first."""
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
        f"Judging by the other rows, {wrong:,} labels seem wrong, and {len(found) - wrong:,} seem "
        "to be missing." + " The most likely errors come first." * (len(found) > 0),
        file=sys.stderr,
    )


def evaluate(
    model_uri: ModelUri,
    file: LabelledRows,
    labels: Labels = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    fail_under: Annotated[
        str | None,
        option(
            "Exit with status 1 if the objective is worse than this value. Write METRIC=VALUE "
            "for another metric.",
            None,
            "VALUE",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled rows, with every metric and for each label."""
    with models.loading(model_uri) as load:
        from mlknn_mlflow.cli import terminal
        from mlknn_mlflow.data import load_labelled
        from mlknn_mlflow.metrics import METRICS, metrics_of
        from mlknn_mlflow.metrics.evaluation import evaluate
        from mlknn_mlflow.model.classifier import objective_of
        from mlknn_mlflow.model.monitoring import Monitor, overlap_note

        model = load()
    minimum = read_minimum(fail_under, objective_of(model, "micro_f1")) if fail_under else None
    X, truth, label_names, _ = load_labelled(
        file, model.schema_, labels, separator=separator, encoding=encoding, header=header
    )
    evaluation = evaluate(model, X, truth, label_names)
    metrics, per_label = metrics_of(evaluation), evaluation.per_label(label_names)
    if as_json:
        print_json(metrics | {"per_label": per_label.set_index("label").to_dict("index")})
    else:
        terminal.show_metrics(f"Metrics on {evaluation.n_rows:,} rows", metrics)
        terminal.show_labels(per_label)
    _warn(overlap_note(model, X))
    watcher = Monitor(model)
    watcher.add_rows(X)
    _warn(watcher.findings(evaluation).warning)
    if minimum and not METRICS[minimum[0]].gain(metrics[minimum[0]]) >= METRICS[minimum[0]].gain(
        minimum[1]
    ):
        print(
            f"Failed: {minimum[0]} is {metrics[minimum[0]]:.4f}, worse than {minimum[1]:g}.",
            file=sys.stderr,
        )
        raise typer.Exit(1)


def _warn(warning: str | None) -> None:
    if warning:
        from mlknn_mlflow.cli import terminal

        terminal.warn(warning)


def monitor(
    context: typer.Context,
    model_uri: ModelUri,
    data: Annotated[str, typer.Argument(help="A file of recent rows, with or without labels.")],
    labels: Labels = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    experiment: Experiment = None,
    as_json: Json = False,
) -> None:
    """Check a file for broken columns and for drift, and log the result to MLflow.

    The exit status is 1 if a column or the labels are broken.
    """
    from mlknn_mlflow.cli import terminal
    from mlknn_mlflow.tracking.store import plain_errors
    from mlknn_mlflow.workflows.monitor import monitor

    with redirect_stdout(sys.stderr), plain_errors():
        result = monitor(**keywords(context))
    if as_json:
        print_json(vars(result) | {"columns": [column._asdict() for column in result.columns]})
    else:
        terminal.show_monitoring(result)
    if result.has_problem:
        raise typer.Exit(1)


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
    """Show how the columns of a table are read, and summarise its labels."""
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
        print_json(figures)
    else:
        terminal.show_description(figures, dataset.notes)
