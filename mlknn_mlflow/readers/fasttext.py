"""Read fastText files, which have one text on each line, with its tags written as __label__x."""

import csv
import re

import pandas as pd

from mlknn_mlflow.schema.table import Table, numbered

_PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){_PREFIX}\S*")
# In a CSV file, a label touches a delimiter or a quote that leads to another cell.
_LABEL_IN_CELL = re.compile(rf'(?<!\S)(?!{_PREFIX})\S*[,;|"]{_PREFIX}|{_PREFIX}\S*[,;](?!_)\S')
_SAMPLE_CHARACTERS = 100_000


def looks_like_fasttext(text: str) -> bool:
    lines = [line for line in text[:_SAMPLE_CHARACTERS].split("\n") if line.strip()]
    labelled = [line for line in lines if _LABEL.search(line)]
    if not labelled or 2 * sum(map(_has_label_in_cell, labelled)) > len(labelled):
        return False
    starts_like_header = labelled == lines[:1] or labelled[0] != lines[0]
    return not (starts_like_header and _has_header(lines))


def read_fasttext(text: str) -> Table:
    """Read a fastText file as a table with the columns `labels` and `text`."""
    lines = dict(enumerate(text.rstrip().split("\n"), start=1))
    # In a file to predict, every line gets an answer. In training, blank lines are useless.
    if _LABEL.search(text) or not text.strip():
        lines = {number: line for number, line in lines.items() if line.strip()}
    columns = {
        "labels": [_tags(line) for line in lines.values()],
        "text": [" ".join(_LABEL.sub("", line).split()) for line in lines.values()],
    }
    frame = pd.DataFrame(columns, index=numbered(list(lines)))
    return Table.of(frame, declared_labels=("labels",))


def _tags(line: str) -> list[str]:
    """Return a line's tags. People also write __label__a,__label__b, or a prefix with no tag."""
    tags = (tag.rstrip(",;") for word in _LABEL.findall(line) for tag in word.split(_PREFIX))
    return list(dict.fromkeys(filter(None, tags)))


def _has_label_in_cell(line: str) -> bool:
    return _LABEL_IN_CELL.search(line) is not None


def _has_header(lines: list[str]) -> bool:
    """Tell whether the first line names the cells of most other lines."""
    if len(lines[0].split()) == 1 and re.search(r"\w[,;|]\w", lines[0]):
        return True
    for delimiter in ",;\t|":
        header, *rows = csv.reader(lines, delimiter=delimiter)
        fitting = sum(len(row) == len(header) for row in rows)
        if sum(bool(cell.strip()) for cell in header) > 1 and 2 * fitting > len(rows):
            return True
    return False
