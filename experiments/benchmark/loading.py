"""`load_dataset`, with its checks and the hold-out, beside `pandas.read_csv`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from experiments.benchmark.measuring import in_turns, row
from mlknn_mlflow import load_dataset

LABELS = 5


def write_table(path: Path, rows: int, decimals: int, n_features: int = 45) -> None:
    rng = np.random.default_rng(0)
    features = {f"x{i}": rng.normal(size=rows).round(decimals) for i in range(n_features)}
    labels = {f"label{i}": (rng.random(rows) < 0.3).astype(np.int8) for i in range(LABELS)}
    pyarrow.csv.write_csv(pa.table(features | labels), path)


def write_cells(path: Path, cells: np.ndarray) -> None:
    labels = pd.DataFrame(np.random.default_rng(1).binomial(1, 0.3, (len(cells), LABELS)))
    pd.DataFrame(cells).add_prefix("x").join(labels.add_prefix("label")).to_csv(path, index=False)


def write_nominal(path: Path, rows: int, n_features: int) -> int:
    """Return the number of lines before the rows."""
    rng = np.random.default_rng(0)
    header = [
        "@relation nominal",
        *(f"@attribute x{i} {{NO,YES}}" for i in range(n_features)),
        *(f"@attribute label{i} {{0,1}}" for i in range(LABELS)),
        "@data",
    ]
    cells = rng.choice(["NO", "YES"], (rows, n_features)), rng.choice(["0", "1"], (rows, LABELS))
    path.write_text("\n".join([*header, *map(",".join, np.hstack(cells))]))
    return len(header)


def compare(work: str, path: Path, goal: float | None, **options) -> str:
    ours, peer = in_turns(
        lambda: len(load_dataset(path, "label*").Y),
        lambda: len(pd.read_csv(path, **options)),
        seconds=15,
    )
    return row(f"{work}, {path.stat().st_size / 1e6:.0f} MB", ours, "pandas.read_csv", peer, goal)


def rows():
    path, arff = Path("table.csv"), Path("table.arff")
    write_table(path, 200, decimals=4, n_features=20_000)
    yield compare("200 × 20,000 CSV, 4 decimals", path, goal=1 / 3)
    write_cells(path, np.random.default_rng(0).poisson(2, (200, 20_000)))
    yield compare("200 × 20,000 CSV, counts", path, goal=1 / 3)
    write_cells(path, np.random.default_rng(0).choice(["AA", "AB", "BB"], (400, 3_000)))
    yield compare("400 × 3,000 CSV, three words", path, goal=1 / 5)
    skipped = write_nominal(arff, 460, 1_200)
    yield compare("460 × 1,200 ARFF, nominal", arff, goal=1 / 3, skiprows=skipped, header=None)
    for decimals in (4, 15):
        write_table(path, 1_000_000, decimals)
        yield compare(f"1,000,000 × 50 CSV, {decimals} decimals", path, goal=1 / 1.5)
