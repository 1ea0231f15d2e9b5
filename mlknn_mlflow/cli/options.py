"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mlknn_mlflow.errors import InputError

_SMALL_FILE = 5_000_000  # A file of up to so many bytes is cheap enough to read twice.


def option(
    help: str, panel: str | None = None, metavar: str | None = None, default: object = None
) -> Any:
    """Declare an option.

    `default` is only shown in the help. The option itself stays None unless it is given, because a
    resumed search and a retrained model keep their earlier values.
    """
    if default is not None:
        help += f" \\[default: {default}]"  # Without the backslash, rich would read it as markup.
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar)


def switch(name: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel, metavar="")  # It takes no value.


def search_option(help: str, default: object = None) -> Any:
    return option(help, "Search", default=default)


def axis_option(help: str) -> Any:
    return option(help, "Values to search for ML-kNN (separated by commas)", "VALUES")


def learner_option(help: str, *names: str) -> Any:
    panel = "Values to search for the other learners (separated by commas)"
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar="VALUES")


Data = Annotated[str, typer.Argument(help="A file, or the name of a data set such as yeast.")]
LabelledRows = Annotated[
    str, typer.Argument(help="A file of labelled rows. A data set's name selects its test rows.")
]
ModelUri = Annotated[
    str, typer.Argument(help="A model's URI, such as models:/mlknn-yeast@champion, or its folder.")
]
Labels = Annotated[
    str | None,
    option(
        "The label columns: one column of tags or classes, a list such as a,b,c, a pattern such "
        "as Class*, first:N, last:N, or Mulan's XML file.",
        "Data",
        "COLUMNS",
    ),
]
Ignore = Annotated[
    str | None, option("Columns to leave out, as a list or a pattern.", "Data", "COLUMNS")
]
Group = Annotated[
    str | None,
    option("Keep rows with the same value on the same side of every split.", "Data", "COLUMN"),
]
Kinds = Annotated[
    str | None,
    option(
        "Set the kinds of columns, as in zip=category,ref=id. The other kinds are number, "
        "boolean, date, text, vector and image.",
        "Data",
        "LIST",
        default="detected",
    ),
]
Separator = Annotated[
    str | None,
    option("The text between two tags in a cell, such as ' '.", "Data", None, "detected"),
]
Encoding = Annotated[
    str | None, option("The file's text encoding, such as cp1251.", "Data", None, "detected")
]
Encoder = Annotated[
    str | None,
    option("A pretrained encoder for the text or the pictures.", "Data", "NAME_OR_FOLDER"),
]
Header = Annotated[
    str | None, option("Whether the first row names the columns.", "Data", "yes|no", "detected")
]
Json = Annotated[bool, switch("--json", "Print the result as one JSON object.")]
Output = Annotated[
    Path | None,
    option("The .csv, .tsv, .jsonl or .parquet file to write.", default="standard output"),
]
Test = Annotated[str | None, option("A separate file of test rows.", "Data", "FILE")]
TEST_SIZE_HELP = "The share of the rows to hold out for testing. With 0, all rows are for training."
Time = Annotated[
    str | None,
    option(
        "Test on the latest rows by this column, and validate forward in time.", "Data", "COLUMN"
    ),
]
MODEL_NAME_HELP = "The name of the registered model."
Experiment = Annotated[
    str | None, option("The experiment to log to.", "MLflow", None, "the current experiment")
]
RunName = Annotated[str | None, option("The name of the run.", "MLflow")]
Tags = Annotated[
    list[str] | None,
    option("A tag for the run and the version. It may be repeated.", "MLflow", "KEY=VALUE"),
]
Register = Annotated[
    bool | None,
    typer.Option(
        "--register/--no-register",
        help="Register the model, or only log it. \\[default: register]",
        rich_help_panel="MLflow",
        metavar="",
        show_default=False,
    ),
]


def keywords(context: typer.Context) -> dict[str, Any]:
    """Return a command's options as keyword arguments for the Python function of the same name."""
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
    """Check --labels against a small file, so that a typing mistake is reported without delay."""
    if not (data and labels and Path(data).is_file() and Path(data).stat().st_size < _SMALL_FILE):
        return
    from mlknn_mlflow.data.sources import open_source
    from mlknn_mlflow.inspection.selection import select_columns
    from mlknn_mlflow.readers.options import Reading, yes_or_no
    from mlknn_mlflow.schema.table import naming

    source = open_source(data, labels, Reading(encoding, yes_or_no(header)))
    with naming(source.origin):
        select_columns(source.table, labels, "--labels")


def read_minimum(text: str, objective: str) -> tuple[str, float]:
    """Parse the value of --fail-under, which looks like `0.7` or `macro_f1=0.7`."""
    from mlknn_mlflow.metrics import metric_named

    name, _, value = text.rpartition("=")
    metric_named(name or objective)
    try:
        return name or objective, float(value)
    except ValueError:
        raise InputError("--fail-under takes a number, or METRIC=NUMBER: macro_f1=0.6.") from None
