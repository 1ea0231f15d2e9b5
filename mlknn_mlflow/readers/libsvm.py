"""Read multi-label LIBSVM files, with or without the extreme-classification header line."""

import re
from io import BytesIO

import pandas as pd
from scipy import sparse

from mlknn_mlflow import limits
from mlknn_mlflow.errors import InputError
from mlknn_mlflow.schema.cells import spell
from mlknn_mlflow.schema.table import NO_ROWS, Table, numbered

_COUNTS = re.compile(r"(\d+)\s+(\d+)\s+(\d+)")
_FIRST_ROW = re.compile(
    r"(?:\s*#.*\n|[\d ,\t]*\n)*+[\d ,\t.+-]*(?<!\S)(?:qid:\d+ )?\d+:[\d.eE+-]+\s"
)


def looks_like_libsvm(text: str) -> bool:
    return _FIRST_ROW.match(text[:100_000] + "\n") is not None


def read_libsvm(text: str) -> Table:
    """Read a LIBSVM file. The features are named f1, f2, …, and the tags column is `labels`."""
    lines = enumerate(text.split("\n"), start=1)
    rows = {n: row for n, line in lines if (row := line.partition("#")[0].strip())}
    counts = _COUNTS.fullmatch(next(iter(rows.values()), ""))
    n_rows, n_features, n_labels = map(int, counts.groups()) if counts else (0, 0, 0)
    if counts:
        del rows[min(rows)]
        _check_row_count(n_rows, len(rows))
    matrix, labels = _parse(rows)
    first = 0 if (matrix.indices == 0).any() or matrix.shape[1] <= n_features else 1
    end = max(matrix.shape[1], first + n_features)
    limits.require_count(end - first, limits.MAX_COLUMNS, "features")
    limits.require_count(n_labels, limits.MAX_LABELS, "labels")
    matrix.resize(len(rows), end)
    first_label = int(any(n_labels in row for row in labels))
    tags = ["|".join(map(spell, row)) for row in labels]
    return Table.of(
        pd.DataFrame({"labels": tags}, index=numbered(list(rows))),
        names=["labels", *(f"f{index}" for index in range(first, end))],
        matrix=matrix.tocsc()[:, first:],
        declared_labels=("labels",),
        declared_tags=tuple(str(first_label + label) for label in range(n_labels)),
        named=False,
        open_ended=True,
    )


def _check_row_count(announced: int, found: int) -> None:
    if announced != found:
        raise InputError(
            f"The first line announces {announced:,} rows, but {found:,} follow.\n"
            "Check that the file is complete, or remove that line."
        )


def _load(text: str) -> tuple[sparse.csr_matrix, list[tuple[float, ...]]]:
    from sklearn.datasets import load_svmlight_file

    content = re.sub(r",[ \t]+(?![^\s,]*:)", ",", text).encode()
    return load_svmlight_file(BytesIO(content), multilabel=True, zero_based=True)


def _parse(rows: dict[int, str]) -> tuple[sparse.csr_matrix, list[tuple[float, ...]]]:
    if not rows:
        raise InputError(NO_ROWS)
    try:
        return _load("\n".join(rows.values()))
    except (ValueError, OverflowError) as error:
        numbers = list(rows)
        # The library's error names no line, so the lines are halved until the bad one is left.
        if len(numbers) > 1:
            for half in (numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]):
                _parse({number: rows[number] for number in half})
        raise InputError(
            f"Line {numbers[0]} is not LIBSVM ({error}).\n"
            "Write label numbers, then index:value with rising indices, as in 0,3 1:0.5 7:2"
        ) from None
