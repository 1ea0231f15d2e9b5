"""Time load_dataset against pandas.read_csv on one large numeric CSV file.

python experiments/loading.py [--rows 1000000] [--repeats 3]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mlknn_mlflow.data import load_dataset

FEATURES, LABELS = 45, 5


def write_table(path: Path, rows: int, decimals: int) -> None:
    rng = np.random.default_rng(0)
    features = {f"x{i}": rng.normal(size=rows).round(decimals) for i in range(FEATURES)}
    labels = {f"label{i}": (rng.random(rows) < 0.3).astype(np.int8) for i in range(LABELS)}
    pyarrow.csv.write_csv(pa.table(features | labels), path)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def compare(path: Path, repeats: int) -> tuple[float, float]:
    """The best time of each, in alternating runs."""
    runs = [
        (seconds(lambda: pd.read_csv(path)), seconds(lambda: load_dataset(path, "label*")))
        for _ in range(repeats)
    ]
    return min(run[0] for run in runs), min(run[1] for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{options.rows:,} rows × {FEATURES + LABELS} columns, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for decimals in (4, 15):
            write_table(path, options.rows, decimals)
            theirs, ours = compare(path, options.repeats)
            print(
                f"{decimals} decimals, {path.stat().st_size / 1e6:.0f} MB: pandas.read_csv "
                f"{theirs:.1f} s, load_dataset {ours:.1f} s, ratio {ours / theirs:.2f}"
            )


if __name__ == "__main__":
    main()
