"""Find the columns that --labels, --ignore and --kinds select."""

import csv
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from os import PathLike

from mlknn_mlflow.errors import InputError, check_choice
from mlknn_mlflow.readers.mulan import read_label_list
from mlknn_mlflow.readers.options import user_path
from mlknn_mlflow.schema import KINDS
from mlknn_mlflow.schema.table import Table

type Spec = str | PathLike[str] | Iterable[str]


def select_columns(table: Table, spec: Spec, option: str) -> list[str]:
    """Select columns by name, pattern, first:N, last:N or an XML file, or by a list of these."""
    chosen = [name for term in _terms(table, spec) for name in _expand(table, term, option)]
    return list(dict.fromkeys(chosen))


def matching_patterns(table: Table, spec: Spec) -> list[str]:
    return [name for term in _terms(table, spec) for name in _matches(table, term)]


def read_kinds(given: str | Mapping[str, str] | None) -> dict[str, str]:
    """Read the kinds from a mapping, or from text such as `price=number,zip=category`."""
    if isinstance(given, str):
        pairs = [term.rpartition("=") for term in terms_of(given)]
        for name, _, kind in pairs:
            if not name:
                raise InputError(f"--kinds takes COLUMN=KIND, such as zip=category, not {kind!r}.")
        given = {name.strip(): kind.strip().lower() for name, _, kind in pairs}
    for kind in (given or {}).values():
        check_choice("kind", kind, (*KINDS, "id"))
    return {str(name): kind for name, kind in (given or {}).items()}


def select_kinds(table: Table, kinds: Mapping[str, str], labels: list[str]) -> dict[str, str]:
    for term in kinds:
        if table.find(term) in labels:
            raise InputError(f"{term!r} holds labels, so --kinds does not apply to it.")
    return {name: kinds[term] for term in kinds for name in _expand(table, term, "--kinds")}


def terms_of(spec: Spec) -> list[str]:
    if isinstance(spec, PathLike | int):
        return [str(spec)]
    if not isinstance(spec, str):
        return [str(term) for term in spec]
    if spec.lower().endswith(".xml"):
        return [spec]
    terms = next(csv.reader([" ".join(spec.splitlines())], skipinitialspace=True), [])
    return [term.strip() for term in terms if term.strip()]


def _terms(table: Table, spec: Spec) -> list[str]:
    """Split a selection at its commas, unless a comma is part of a column's name."""
    return [spec] if isinstance(spec, str) and spec in table else terms_of(spec)


def _matches(table: Table, pattern: str) -> list[str]:
    exact = [name for name in table.names if fnmatchcase(name, pattern)]
    return exact or [name for name in table.names if fnmatchcase(name.lower(), pattern.lower())]


def _expand(table: Table, term: str, option: str) -> list[str]:
    if name := table.find(term):
        return [name]
    if end := re.fullmatch(r"(first|last)\s*:\s*(-?\d+)", term.lower()):
        count = int(end[2])
        if not 0 < count < len(table.names):
            raise InputError(
                f"{option} {term} does not fit {len(table.names)} columns.\n"
                f"Give a number from 1 to {len(table.names) - 1}."
            )
        return table.names[:count] if end[1] == "first" else table.names[-count:]
    if term.lower().endswith(".xml"):
        return in_file_order(table, read_label_list(user_path(term)))
    return _matches(table, term) or [table.require(term, f"for {option}")]


def in_file_order(table: Table, listed_labels: Iterable[str]) -> list[str]:
    found = {table.require(name, "though the label list names it") for name in listed_labels}
    return [name for name in table.names if name in found]
