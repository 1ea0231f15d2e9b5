"""Suggest the label columns when the user has not named them."""

import re
import shlex
from collections import defaultdict

import pandas as pd

from mlknn_mlflow.errors import InputError
from mlknn_mlflow.inspection.labels import hold_tags, holds_indicators
from mlknn_mlflow.inspection.tags import read_tags
from mlknn_mlflow.schema.cells import as_text, spread_sample
from mlknn_mlflow.schema.dates import looks_like_date
from mlknn_mlflow.schema.numbers import looks_numeric
from mlknn_mlflow.schema.table import Table
from mlknn_mlflow.wording import listed

_LABEL_LIKE = re.compile(r"label|tag|class|target|genre|topic|categor|^y$", re.IGNORECASE)
_END_COLUMNS = 1000  # Labels stand near one end of a wide table.
_SUGGESTIONS, _HEAD_ROWS = 3, 50
_LONGEST_TAGS = 200  # Cells with more characters than this on average are prose.
_MOST_DISTINCT_TAGS = 0.7  # Tags recur, so there are fewer different ones than uses.
_SCORE_OF_INDICATORS = 2.5  # 0/1 columns rank between a plain column and a well-named one.


def missing_labels_error(table: Table, path: str | None) -> InputError:
    """Build the error that asks for the label columns. `path` is None for data in memory."""
    specs = _likely_specs(table)[:_SUGGESTIONS]
    if not specs:
        return InputError(
            "Say which columns hold the labels: --labels takes a tags column, a list of columns, "
            f"a pattern, first:N or last:N.\nThe columns are {listed(table.names, 12)}."
        )
    commands = [
        f"  mlknn tune {shlex.quote(path)} --labels {shlex.quote(spec)}"
        if path
        else f"  load_dataset(data, labels={spec!r})"
        for spec in specs
    ]
    return InputError("\n".join(["Say which columns hold the labels. Likely:", *commands]))


def _likely_specs(table: Table) -> list[str]:
    names = list(dict.fromkeys(table.names[:_END_COLUMNS] + table.names[-_END_COLUMNS:]))
    samples = {name: spread_sample(table.column(name)) for name in names}
    binary = [name for name in names if holds_indicators(samples[name])]
    scores = {name: _tag_score(name, sample) for name, sample in samples.items()}
    if 1 < len(binary) < len(names):
        scores |= dict.fromkeys(binary, 0) | {_shortest_spec(table, binary): _SCORE_OF_INDICATORS}
    for stem, family in _numbered_families(names).items():
        if len(family) > 1 and scores[family[0]] > 0 and hold_tags(table, family):
            scores |= {stem + "*": scores[family[0]] + 2} | dict.fromkeys(family, 0)
    ranked = sorted(scores, key=lambda spec: scores[spec])[::-1]  # In a tie, the last column wins.
    return [spec for spec in ranked if scores[spec] > 0]


def _numbered_families(names: list[str]) -> dict[str, list[str]]:
    families = defaultdict(list)
    for name in names:
        if numbered := re.fullmatch(r"(.*\D)\d+", name):
            families[numbered[1]].append(name)
    return families


def _tag_score(name: str, sample: pd.Series) -> float:
    well_named, text = _LABEL_LIKE.search(name) is not None, as_text(sample).dropna()
    if (
        not well_named and looks_numeric(text[:_HEAD_ROWS]).all()
    ) or text.str.len().mean() > _LONGEST_TAGS:
        return 0
    if looks_like_date(text[:_HEAD_ROWS]).mean() > 0.5:
        return 0
    try:
        tags = read_tags(sample)
    except InputError:
        return 0
    if not 1 < len(tags.names) <= _MOST_DISTINCT_TAGS * tags.matrix.nnz:
        return 0
    return 1 + 2 * well_named + 2 * (tags.matrix.sum(axis=1).max() > 1)


def _shortest_spec(table: Table, binary: list[str]) -> str:
    # A yes/no feature often lies among the 0/1 columns, but labels share the last one's prefix.
    prefix = re.sub(r"(?<=[_.:-]).*|\d+$", "", binary[-1])
    family = [name for name in table.names if name.startswith(prefix)]
    if len(family) > 1 and set(family) <= set(binary):
        return prefix + "*"
    for end, names in (("last", table.names[::-1]), ("first", table.names)):
        run = next(count for count, name in enumerate(names) if name not in binary)
        if run > 1:
            return f"{end}:{run}"
    return ",".join(binary)
