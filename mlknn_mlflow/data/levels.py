"""Columns that repeat a few words, which are judged once for each word instead of cell by cell.

A survey or a table of genotypes has the same few words in thousands of columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from mlknn_mlflow.data.table import Table
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema import infer_column
from mlknn_mlflow.schema.cells import GAPS_AMONG_VALUES, as_arrow, as_categorical, as_text
from mlknn_mlflow.schema.numbers import truth_values
from mlknn_mlflow.schema.pictures import names_pictures

_MOST_LEVELS = 20  # more could be taken for prose, which single words cannot show


def with_levels(table: Table, names: Sequence[str], kinds: Mapping[str, str]) -> Table:
    """Give a type to those of these columns that plainly hold categories, or yes and no."""
    parsed = dict(table.parsed)
    for name in names:
        if name in parsed or name in table.sparse_positions:
            continue
        text = table.frame[name].array
        if isinstance(text.dtype, pd.StringDtype) and (found := _typed(text)):
            kind, cells = found
            if kinds.get(name, kind) == kind:
                parsed[name] = cells
    return replace(table, parsed=parsed)


def _typed(text: ExtensionArray) -> tuple[str, Any] | None:
    cells = as_arrow(text)
    if len(cells[:1000].unique()) > _MOST_LEVELS or len(levels := cells.unique()) > _MOST_LEVELS:
        return None
    kinds = set(map(_kind_of, levels.drop_null().to_pylist())) - {"gap"}
    if not kinds or not kinds <= {"category", "boolean"}:
        return None
    words = as_categorical(text)
    if "category" in kinds:
        return "category", words
    truth = truth_values(pd.Series(words)).to_numpy()
    return "boolean", pd.arrays.BooleanArray(truth == 1, np.isnan(truth))


@lru_cache(maxsize=4096)
def _kind_of(level: str) -> str:
    """The kind of a column that held nothing else."""
    cells = pd.Series([level], dtype="str")
    if as_text(cells, GAPS_AMONG_VALUES).isna().all():
        return "gap"
    try:
        return "image" if names_pictures(cells) else infer_column("", cells).kind
    except InputError:  # a date whose day and month only the other cells can tell apart
        return "date"
