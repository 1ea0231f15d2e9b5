"""The commands that train, compare and promote models."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from mlknn_mlflow.cli.exits import exit_now, resumable
from mlknn_mlflow.cli.options import (
    MODEL_NAME_HELP,
    TEST_SIZE_HELP,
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
    Register,
    RunName,
    Separator,
    Tags,
    Test,
    Time,
    axis_option,
    keywords,
    learner_option,
    option,
    require_labels,
    search_option,
    switch,
)
from mlknn_mlflow.cli.terminal import print_json

if TYPE_CHECKING:
    from mlknn_mlflow.tracking.result import TuneResult


def tune(
    context: typer.Context,
    data: Annotated[
        str | None,
        typer.Argument(
            help="A file, or the name of a data set. Without it, yeast is used, or the data of the "
            "search to resume."
        ),
    ] = None,
    labels: Labels = None,
    test: Test = None,
    test_size: Annotated[float | None, option(TEST_SIZE_HELP, "Data", default=0.2)] = None,
    ignore: Ignore = None,
    group: Group = None,
    time: Time = None,
    kinds: Kinds = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    encoder: Encoder = None,
    trials: Annotated[int | None, search_option("Number of configurations to try.", 100)] = None,
    folds: Annotated[int | None, search_option("Number of cross-validation folds.", 5)] = None,
    objective: Annotated[str | None, search_option("The metric to optimise.", "micro_f1")] = None,
    min_precision: Annotated[
        float | None, search_option("Find the highest recall at this precision, such as 0.9.")
    ] = None,
    space: Annotated[
        str | None,
        search_option(
            "wide searches all parameters, and paper only k, distance and post-processor.", "wide"
        ),
    ] = None,
    learners: Annotated[
        str | None,
        search_option(
            "The methods to compare: a list of names, all, or your own estimator as MODULE:NAME.",
            "mlknn",
        ),
    ] = None,
    seed: Annotated[int | None, search_option("The seed of the splits and the search.", 0)] = None,
    timeout: Annotated[
        float | None, search_option("Stop after so many seconds, and keep the best trial so far.")
    ] = None,
    resume: Annotated[str | None, option("Continue an earlier search.", "Search", "RUN_ID")] = None,
    search: Annotated[
        str | None,
        option("How to find neighbours.", "Very large data", "exact|approximate", "exact"),
    ] = None,
    scheduler: Annotated[
        str | None, option("Run the trials on this Dask cluster.", "Very large data", "ADDRESS")
    ] = None,
    k: Annotated[
        str | None, axis_option("The number of neighbours, such as 10 or 5,10,20 or 5:30.")
    ] = None,
    distance: Annotated[
        str | None, axis_option("The distance between rows: euclidean, manhattan, cosine.")
    ] = None,
    postprocessor: Annotated[
        str | None,
        axis_option("How votes become scores: half, bayes, logistic, threshold, linear, learned."),
    ] = None,
    scaling: Annotated[
        str | None, axis_option("How features are scaled: none, standard, quantile, tfidf.")
    ] = None,
    feature_weights: Annotated[
        str | None,
        axis_option("How the labels weight the features: none, correlation, covariance."),
    ] = None,
    vote_weights: Annotated[
        str | None, axis_option("How neighbours' votes are weighted: uniform, distance.")
    ] = None,
    smoothing: Annotated[
        str | None, axis_option("The Laplace smoothing of the post-processor bayes, such as 0.5,1.")
    ] = None,
    blend: Annotated[
        str | None, axis_option("The weight of a second model beside the votes, from 0 to 1.")
    ] = None,
    partner: Annotated[str | None, axis_option("That second model: ridge, trees.")] = None,
    ridge: Annotated[
        str | None, axis_option("The kind of ridge regression: kernel, linear.")
    ] = None,
    base: Annotated[str | None, learner_option("The two-class model: logistic, svm, knn.")] = None,
    C: Annotated[
        str | None, learner_option("The inverse strength of the penalty, such as 1,10.", "--C")
    ] = None,
    kernel: Annotated[str | None, learner_option("The kernel of an SVM: rbf, linear.")] = None,
    chains: Annotated[
        str | None, learner_option("The number of chains that classifier_chain averages.")
    ] = None,
    code_size: Annotated[
        str | None, learner_option("The number of code bits for each class in ecoc.")
    ] = None,
    max_depth: Annotated[
        str | None, learner_option("The greatest depth of the decision tree mldt.")
    ] = None,
    min_samples_leaf: Annotated[
        str | None, learner_option("The least number of rows in a leaf of mldt.")
    ] = None,
    promote: Annotated[
        str | None,
        option(
            "When the winner becomes the champion. auto requires evidence that it is better.",
            "MLflow",
            "auto|never|always",
            "auto",
        ),
    ] = None,
    register: Register = None,
    model_name: Annotated[
        str | None, option(MODEL_NAME_HELP, "MLflow", default="mlknn-<data set>")
    ] = None,
    experiment: Experiment = None,
    run_name: RunName = None,
    tag: Tags = None,
    allow_explain: Annotated[
        bool,
        switch("--allow-explain", "Let the endpoint show the nearest training rows.", "MLflow"),
    ] = False,
    column_signature: Annotated[
        bool,
        switch(
            "--column-signature",
            "List the input columns in the model's signature, which MLServer needs.",
            "MLflow",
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
    # A stored search never imports a user's module, so the user must name it again.
    if learners and ":" in learners:
        command += ["--learners", learners]
    _run(tune, context, resumable(command, scheduler))
    if timeout:
        sys.stdout.flush()
        exit_now(0)


def retrain(
    context: typer.Context,
    model_uri: ModelUri,
    data: Annotated[str, typer.Argument(help="A file with the whole current table.")],
    labels: Labels = None,
    test: Test = None,
    test_size: Annotated[
        float | None, option(TEST_SIZE_HELP, "Data", default="as in training")
    ] = None,
    group: Group = None,
    time: Time = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: Header = None,
    promote: Annotated[
        str,
        option(
            "When the new model becomes the champion. auto requires that the table is sound and "
            "the model is not worse.",
            "MLflow",
            "auto|never|always",
        ),
    ] = "auto",
    register: Register = True,
    model_name: Annotated[
        str | None, option(MODEL_NAME_HELP, "MLflow", default="the model's name")
    ] = None,
    experiment: Experiment = None,
    run_name: RunName = None,
    tag: Tags = None,
    as_json: Json = False,
) -> None:
    """Train a model again on the current table, and make it the champion.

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
    other_uri: Annotated[
        str, typer.Argument(help="The model to compare with, which may be of any flavor.")
    ],
    data: LabelledRows,
    labels: Labels = None,
    objective: Annotated[
        str | None, option("The metric to compare by.", default="the second model's objective")
    ] = None,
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
        comparison = compare(**keywords(context))
    if as_json:
        print_json(comparison._asdict())
    else:
        terminal.show_comparison(comparison, model_uri, other_uri)


def promote(
    model_uri: Annotated[
        str, typer.Argument(help="The version, such as models:/NAME/3 or models:/NAME@previous.")
    ],
) -> None:
    """Make a version the champion, if it loads. The old champion becomes @previous."""
    from mlknn_mlflow.cli import terminal
    from mlknn_mlflow.tracking import store
    from mlknn_mlflow.workflows.promote import promote

    with store.plain_errors():
        terminal.show_promotion(promote(model_uri))
