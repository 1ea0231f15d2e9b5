"""How often `retrain` promotes sound and damaged exports, and how often `monitor` raises an alarm.

python -m experiments.nightly retrain thyroid goemotions
python -m experiments.nightly monitor thyroid goemotions

Each seed draws a champion's table from a public set in MLKNN_DATA_DIR, and tunes a champion on it.
The seeds take turns with and without ids, and with and without test rows. Every export is written
to a CSV file and goes through the public function, with a real MLflow store.
"""

import argparse
import logging
import os
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd

from experiments import exports
from experiments.scratch import load, scratch_store
from mlknn_mlflow import InputError, monitor, retrain, tune
from mlknn_mlflow.data.catalogue import NAMES

TRIALS = 6
MOST_KNOWN_ROWS = 4_000
SOUND_REPEATS = 2
FILE_ROWS = 100, 300, 1_000, 10_000, 100_000
FILES_OF_EACH_SIZE = 5


def read_table(name):
    """All rows of a set, with their labels in the column `tags`."""
    if name in NAMES:
        data = load(name)
        table = pd.concat(map(pd.DataFrame, (data.X, data.X_test)), ignore_index=True)
        names = np.array(data.label_names)
        tags = ["|".join(names[row > 0]) for row in data.all_labels.toarray()]
        return table.set_axis(data.feature_names, axis=1).assign(tags=tags)
    folder, _, language = name.partition("/")
    files = sorted(Path(os.environ["MLKNN_DATA_DIR"], folder).glob(f"{language}*t[re]*.csv*"))
    table = pd.concat(map(pd.read_csv, files), ignore_index=True)
    table = table.rename(columns={table.columns[-1]: "tags"}).drop(columns="id", errors="ignore")
    return table.fillna({"tags": ""})


def draw_month(table, random, has_ids):
    table = table.iloc[random.permutation(len(table))].reset_index(drop=True)
    if has_ids:
        table["id"] = [f"row{number}" for number in table.index]
    n_known = min(MOST_KNOWN_ROWS, len(table) // 2)
    known, true_tags = table[:n_known].copy(), table["tags"][:n_known]
    is_wrong = random.random(n_known) < random.uniform(0.02, 0.05)
    known.loc[is_wrong, "tags"] = random.choice(table["tags"], is_wrong.sum())
    return exports.Month(known, true_tags, table[n_known:])


def saved(table):
    table.to_csv("export.csv", index=False)
    return "export.csv"


def try_export(champion, export):
    """Give whether the export was promoted, and the reason. Then restore the champion."""
    try:
        result = retrain(champion.model_uri, saved(export))
    except InputError as error:
        return False, str(error)
    name, version, alias, reason = result.registration
    client = mlflow.MlflowClient()
    client.set_registered_model_alias(name, "champion", champion.registration.version)
    client.delete_model_version(name, version)
    return alias == "champion", reason


def retrainings(month, champion, random):
    for sound in exports.SOUND * SOUND_REPEATS:
        is_promoted, reason = try_export(champion, sound(month, random))
        yield "sound", sound.__name__.replace("_", " "), is_promoted, None, reason
    for damage, export, column in exports.damaged_exports(month, random):
        is_promoted, reason = try_export(champion, export)
        yield "damaged", damage, is_promoted, column and repr(column) in reason, reason


def checks(month, champion, random):
    """A file that is larger than the set repeats rows. Every other file keeps its labels."""

    def check(rows, keeps_labels=False):
        return monitor(
            champion.model_uri, saved(rows if keeps_labels else rows.drop(columns="tags"))
        )

    def ordinary(n_rows):
        later = month.later
        return later.sample(n_rows, replace=n_rows > len(later), random_state=random)

    for n_rows in FILE_ROWS:
        for number in range(FILES_OF_EACH_SIZE):
            result = check(ordinary(n_rows), keeps_labels=number % 2 and n_rows <= 10_000)
            is_alarm = result.has_problem or bool(result.drift)
            yield "ordinary: any alarm", f"{n_rows:>7,} rows", is_alarm, None, result.summary
    for _ in range(FILES_OF_EACH_SIZE):
        result = check(exports.drifted(month.later, random, min(1_000, len(month.later) // 4)))
        yield "drifted: called broken", "", result.has_problem, None, result.summary
        yield "drifted: called drift", "", bool(result.drift), None, result.summary
    for fault in exports.BROKEN_COLUMNS:
        for n_rows in (100, 1_000):
            rows = ordinary(n_rows).reset_index(drop=True)
            if broken := exports.with_broken_column(rows, fault, random):
                result = check(
                    broken[0].assign(received=1)
                )  # So that no line of the file is empty.
                named = [column.name for column in result.columns if column.problem]
                kind = f"broken, {n_rows:,} rows"
                yield kind, fault, result.has_problem, named == [broken[1]], result.summary


def simulate(command, name, seeds, is_verbose):
    table, found = read_table(name), []
    for seed in seeds:
        random = np.random.default_rng(seed)
        month = draw_month(table, random, has_ids=seed % 2 == 0)
        with scratch_store():
            test_size = 0 if seed % 4 >= 2 else 0.2
            champion = tune(saved(month.known), TRIALS, labels="tags", test_size=test_size)
            for outcome in (retrainings if command == "retrain" else checks)(
                month, champion, random
            ):
                found.append(outcome[:-1])
                if is_verbose:
                    print(name, seed, *outcome, sep="\t", flush=True)
    share = "promoted" if command == "retrain" else "share"
    found = pd.DataFrame(found, columns=["kind", "file", share, "named"])
    found = found.astype({share: float, "named": float})
    for keys in (["kind", "file"], ["kind"]):
        groups = found.groupby(keys, sort=False)
        figures = groups[[share, "named"]].mean().map("{:.1%}".format, na_action="ignore")
        print(f"{name}\n{figures.assign(files=groups.size()).to_string(na_rep='')}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["retrain", "monitor"])
    parser.add_argument("sets", nargs="+", help="such as thyroid, yeast or brighter/deu")
    parser.add_argument("--seeds", type=int, nargs=2, default=[20, 32], metavar=("FIRST", "END"))
    parser.add_argument("--verbose", action="store_true", help="print each file's message")
    options = parser.parse_args()
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    for name in options.sets:
        simulate(options.command, name, range(*options.seeds), options.verbose)


if __name__ == "__main__":
    main()
