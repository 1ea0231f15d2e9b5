"""The `mlknn` command and the options that all its subcommands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from mlknn_mlflow import __version__
from mlknn_mlflow.cli.model_commands import compare, promote, retrain, tune
from mlknn_mlflow.cli.table_commands import audit, describe, evaluate, monitor, predict

app = typer.Typer(
    help="Multi-label classification for MLflow: tune ML-kNN, register the winner, serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # `mlflow run -P test_size=0.3` arrives as --test_size.
    context_settings={"token_normalize_func": lambda token: token.replace("_", "-")},
)
for command in (describe, tune, predict, evaluate, audit, monitor, retrain, compare, promote):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"mlknn-mlflow {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    folder: Annotated[Path | None, typer.Option("--in", hidden=True)] = None,
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version.", metavar="", callback=_print_version),
    ] = False,
) -> None:
    # `mlflow run` starts in the project's folder, but relative paths mean the user's folder.
    if folder:
        os.chdir(folder)
