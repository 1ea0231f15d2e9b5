"""Run the study, log it to MLflow, and print the verdicts."""

import argparse
import tempfile
from pathlib import Path

import mlflow
import pandas as pd

from experiments.study import claims, figures, measurements
from experiments.study.measurements import DISTANCES, LOSSES, METRICS, SETTINGS
from experiments.study.uncertainty import gains
from mlknn_mlflow import Dataset, InputError, load_dataset

_DATA_SETS = ("yeast", "image135", "scene")
_MAIN = "yeast"  # the paper compares distances on it alone


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m experiments.study", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of the 10-fold cross-validation")
    parser.add_argument("--output", type=Path, help="a folder for a copy of figures and tables")
    options = parser.parse_args(arguments)
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")

    with mlflow.start_run(run_name="study") as run, tempfile.TemporaryDirectory() as scratch:
        tables = _measure(_available_data(), options.repeats)
        _log_children(tables["split"], tables["folds"])
        folder = options.output or Path(scratch)
        for path in _write(tables, folder):
            mlflow.log_artifact(str(path))
        summary = _summary(tables["folds"], tables["comparisons"])
        mlflow.set_tag("mlflow.note.content", f"```\n{summary}\n```")
    print(f"\n{summary}\n\nThe figures and tables are in MLflow run {run.info.run_id}.")


def _available_data() -> list[Dataset]:
    available = []
    for name in _DATA_SETS:
        try:
            available.append(load_dataset(name))
        except InputError as error:
            print(f"Left out {name}, and the claim about it. {error}")
            mlflow.set_tag(f"left_out.{name}", str(error))
    return available


def _measure(data_sets: list[Dataset], repeats: int) -> dict[str, pd.DataFrame]:
    split, folds, curves = [], [], []
    for data in data_sets:
        print(f"Measuring {data.name}", flush=True)
        distances = DISTANCES if data.name == _MAIN else DISTANCES[:1]
        split.append(measurements.on_standard_split(data))
        folds.append(measurements.cross_validated(data, distances, repeats))
        curves.append(measurements.against_k(data))
    tables = {"split": pd.concat(split), "folds": pd.concat(folds), "curves": pd.concat(curves)}
    return tables | {"comparisons": claims.compare(gains(tables["folds"]))}


def _log_children(split: pd.DataFrame, folds: pd.DataFrame) -> None:
    means = folds.groupby(SETTINGS)[METRICS].mean().add_prefix("cv/").to_dict("index")
    for setting, row in split.set_index(SETTINGS).iterrows():
        with mlflow.start_run(run_name=" ".join(setting), nested=True):
            mlflow.log_params(dict(zip(SETTINGS, setting, strict=True), k=int(row["k"])))
            test = row[METRICS].add_prefix("test/").to_dict()
            mlflow.log_metrics(test | row.filter(like="seconds").to_dict() | means.get(setting, {}))


def _write(tables: dict[str, pd.DataFrame], folder: Path) -> list[Path]:
    split = tables["split"]
    pictures = {
        "relative": figures.relative_to_half(split),
        "distances": figures.by_distance(split[split["data"] == _MAIN]),
        "intervals": figures.with_intervals(gains(tables["folds"]), list(split["data"].unique())),
    } | {f"k-{name}": figures.by_k(rows) for name, rows in tables["curves"].groupby("data")}
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, figure in pictures.items():
        paths.append(folder / f"study-{name}.png")
        figure.savefig(paths[-1], dpi=90)
    for name, table in tables.items():
        paths.append(folder / f"study-{name}.csv")
        table.to_csv(paths[-1], index=False)
    return paths


def _summary(folds: pd.DataFrame, comparisons: pd.DataFrame) -> str:
    classic = folds.groupby(SETTINGS).get_group((_MAIN, "euclidean", "bayes"))
    lines = [f"Classic ML-kNN on {_MAIN}, mean ± sd of {len(classic)} folds"]
    for name in (*LOSSES, "average_precision"):
        lines.append(f"  {name:18} {classic[name].mean():.3f} ± {classic[name].std():.3f}")
    lines.append("The paper's claims")
    lines += [f"  {claim}: {verdict}" for claim, verdict in claims.verdicts(comparisons).items()]
    return "\n".join(lines)


if __name__ == "__main__":
    main()
