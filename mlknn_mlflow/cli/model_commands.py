"""The commands that make models and choose among them."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from mlknn_mlflow.cli.exits import exit_now, resumable
from mlknn_mlflow.cli.options import (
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
    require_labels,
    search_option,
)
from mlknn_mlflow.cli.terminal import print_json

if TYPE_CHECKING:
    from mlknn_mlflow.tracking.result import TuneResult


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
    if learners and ":" in learners:  # a stored search never imports a user's module
        command += ["--learners", learners]
    _run(tune, context, resumable(command, scheduler))
    if timeout:
        sys.stdout.flush()
        exit_now(0)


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
    """Train a model again on today's table, and make it the champion.

    If the table looks damaged or the new model is worse, the champion stays and the exit status
    is 1.
    """
    from mlknn_mlflow.workflows.retrain import retrain

    result = _run(retrain, context, resumable(None, None))
    is_refused = promote == "auto" and result.registration.alias == "challenger"
    if is_refused or (result.problems and promote != "always"):
        raise typer.Exit(1)


def _run(
    workflow: Callable[..., TuneResult],
    context: typer.Context,
    guard: AbstractContextManager[None],
) -> TuneResult:
    from mlknn_mlflow.cli import terminal
    from mlknn_mlflow.tracking import store

    with guard, redirect_stdout(sys.stderr), store.plain_errors(), terminal.progress() as show:
        result = workflow(**keywords(context), on_progress=show)
    if not context.params["as_json"]:
        terminal.show_result(result)
        return result
    fields = {
        name: getattr(result, name) for name in ("run_id", "model_uri", "best_params", "cv", "test")
    }
    fields |= {"alias": result.registration.alias, "reason": result.registration.reason}
    fields |= {"contest": result.contest._asdict(), "problems": result.problems}
    print_json(
        fields | ({"deleted_rows": result.deleted_rows} if "model_uri" in context.params else {})
    )
    return result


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
        print_json(contest._asdict())
    else:
        terminal.show_contest(contest, model_uri, other_uri)


def promote(
    model_uri: Annotated[
        str, typer.Argument(help="Such as models:/NAME/3 or models:/NAME@previous.")
    ],
) -> None:
    """Make a version the champion, if it loads. The one that it displaces becomes @previous."""
    from mlknn_mlflow.cli import terminal
    from mlknn_mlflow.tracking import store
    from mlknn_mlflow.workflows.promote import promote

    with store.plain_errors():
        terminal.show_promotion(promote(model_uri))
