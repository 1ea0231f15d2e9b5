"""`load_dataset`, with its checks and the hold-out, beside `pandas.read_csv`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from experiments.benchmark.measuring import in_turns, row
from mlknn_mlflow import load_dataset

FEATURES, LABELS = 45, 5


def write_table(path: Path, rows: int, decimals: int) -> None:
    rng = np.random.default_rng(0)
    features = {f"x{i}": rng.normal(size=rows).round(decimals) for i in range(FEATURES)}
    labels = {f"label{i}": (rng.random(rows) < 0.3).astype(np.int8) for i in range(LABELS)}
    pyarrow.csv.write_csv(pa.table(features | labels), path)


def rows():
    path = Path("table.csv")
    for decimals in (4, 15):
        write_table(path, 1_000_000, decimals)
        ours, peer = in_turns(
            lambda: len(load_dataset(path, "label*").Y), lambda: len(pd.read_csv(path)), seconds=15
        )
        work = f"1,000,000 × 50 CSV, {decimals} decimals, {path.stat().st_size / 1e6:.0f} MB"
        yield row(work, ours, "pandas.read_csv", peer, goal=1 / 1.5)
