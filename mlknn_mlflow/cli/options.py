"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mlknn_mlflow.errors import InputError

_SMALL_FILE = 5_000_000  # bytes; it is read twice


def option(help: str, panel: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar, show_default=True)


def search_option(help: str) -> Any:
    return option(help, "Search")


def axis_option(help: str) -> Any:
    return option(help, "Narrow the search (separate values by commas)", "VALUES")


def learner_option(help: str, *names: str) -> Any:
    return typer.Option(
        *names, help=help, rich_help_panel="Narrow the other learners", metavar="VALUES"
    )


Data = Annotated[str, typer.Argument(help="A file, or a data set's name such as yeast.")]
ModelUri = Annotated[str, typer.Argument(help="Such as models:/mlknn-yeast@champion, or a folder.")]
Labels = Annotated[
    str | None,
    option(
        "A tags or class column, columns a,b,c, Class*, first:N, last:N or an XML file.", "Data"
    ),
]
Ignore = Annotated[str | None, option("Columns to leave out, as a,b or a pattern.", "Data")]
Group = Annotated[str | None, option("Rows that share this column's value stay together.", "Data")]
Kinds = Annotated[
    str | None,
    option(
        "Such as zip=category,ref=id; also number, boolean, date, text, vector, image.",
        "Data",
        "LIST",
    ),
]
Separator = Annotated[str | None, option("What stands between two tags, such as ' '.", "Data")]
Encoding = Annotated[str | None, option("Such as cp1251, if it is taken for another.", "Data")]
Encoder = Annotated[
    str | None,
    option("A pretrained encoder for the text or the pictures.", "Data", "NAME_OR_FOLDER"),
]
Header = Annotated[str | None, option("Does the first row name the columns?", "Data", "yes|no")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Output = Annotated[
    Path | None, option("A .csv, .tsv, .jsonl or .parquet file. Default: standard output.")
]
Test = Annotated[str | None, option("A file of test rows.", "Data", "FILE")]
TestSize = Annotated[float | None, option("The share held out instead: 0.2; 0 for none.", "Data")]
Time = Annotated[str | None, option("Test on this column's latest rows; validate forward.", "Data")]
ModelName = Annotated[str | None, option("Default: mlknn-<data set>.", "MLflow")]
Experiment = Annotated[str | None, option("Default: MLflow's current one.", "MLflow")]
RunName = Annotated[str | None, option("The name of the run.", "MLflow")]
Tags = Annotated[
    list[str] | None, option("For the run and the version; may be repeated.", "MLflow", "KEY=VALUE")
]
Promote = Annotated[str | None, option("auto (on evidence), never or always.", "MLflow")]
Register = Annotated[
    bool | None,
    typer.Option(help="Register the model, or only log it.", rich_help_panel="MLflow"),
]


def keywords(context: typer.Context) -> dict[str, Any]:
    """A command's options, as the Python function of its name takes them."""
    given = {name: value for name, value in context.params.items() if name != "as_json"}
    if "scheduler" in given:
        given["client"] = given.pop("scheduler")
    if "tag" in given:
        pairs = [text.partition("=") for text in given.pop("tag") or ()]
        if not all(key and sign for key, sign, _ in pairs):
            raise InputError("--tag takes KEY=VALUE, such as --tag export=2025-03.")
        given["tags"] = {key: value for key, _, value in pairs}
    return given


def require_labels(
    data: str | None, labels: str | None, encoding: str | None, header: str | None
) -> None:
    """In a small file, a mistyped --labels is found before MLflow is imported."""
    if not (data and labels and Path(data).is_file() and Path(data).stat().st_size < _SMALL_FILE):
        return
    from mlknn_mlflow.data.sources import open_source
    from mlknn_mlflow.inspection.selection import select_columns
    from mlknn_mlflow.readers.options import Reading, yes_or_no
    from mlknn_mlflow.schema.table import naming

    source = open_source(data, labels, Reading(encoding, yes_or_no(header)))
    with naming(source.origin):
        select_columns(source.table, labels, "--labels")


def read_bar(text: str, objective: str) -> tuple[str, float]:
    """`0.7`, or `macro_f1=0.7`."""
    from mlknn_mlflow.metrics import metric_named

    name, _, value = text.rpartition("=")
    metric_named(name or objective)
    try:
        return name or objective, float(value)
    except ValueError:
        raise InputError("--fail-under takes a number, or METRIC=NUMBER: macro_f1=0.6.") from None
