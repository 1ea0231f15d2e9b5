"""Time and peak memory of a search on large made-up tables.

python -m experiments.growth dense      200,000 × 128 clustered rows, 100 labels
python -m experiments.growth sparse     15,000 × 5,000 word counts, 1,000 labels
python -m experiments.growth million    1,000,000 such dense rows, 50 trials, approximate search
python -m experiments.growth labels     one fit on 20,000 texts, with 2,000 and with 20,000 labels
"""

import argparse
import resource
import statistics
import time
from pathlib import Path

import mlflow
import numpy as np
import requests

from experiments.benchmark.measuring import measure
from experiments.endpoint_load import ask, serving
from experiments.scratch import dense_table, scratch_store, sparse_table
from mlknn_mlflow import MLkNNClassifier, load_dataset, tune
from mlknn_mlflow.neighbors import NeighborIndex
from mlknn_mlflow.schema.conversion import convert_rows


def recall_on_test_rows(model, rows):
    """A second opinion beside the model's own figure, from its stored rows and the exact search."""
    fitted = model.fitted_
    points = fitted.transform(convert_rows(rows, model.schema_))
    found = fitted.neighbors.query(points, 10).indices
    truth = NeighborIndex(fitted.training.rows, fitted.distance).query(points, 10).indices
    return (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()


def one_row(result, rows):
    """The median milliseconds over HTTP, from the registered model."""
    folder = Path(mlflow.artifacts.download_artifacts(result.model_uri, dst_path="served"))
    with serving(folder.absolute()) as address, requests.Session() as session:
        answers, times = zip(
            *(ask(session, address, {"inputs": [row]}) for row in rows.tolist()), strict=True
        )
    assert None not in answers
    return statistics.median(times)


def more_labels():
    """Each topic's label is split in ten, so that a row has as many labels as before."""
    random = np.random.default_rng(0)
    topics = random.integers(2_000, size=(20_000, 3))
    words = np.hstack(
        [
            topics.repeat(3, axis=1) * 5 + random.integers(5, size=(20_000, 9)),
            random.zipf(1.3, (20_000, 10)) % 10_000,
        ]
    )
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    for parts in (1, 1, 10):  # the first turn compiles
        tags = (topics * parts + random.integers(parts, size=topics.shape)).astype(str).tolist()
        model = MLkNNClassifier(postprocessor="learned", cut_for="micro_f1")
        cost = measure(
            lambda model=model, tags=tags: model.fit(texts, tags).predictions(texts[:2_000])
        )
        print(f"{len(model.classes_):,} labels: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=["dense", "sparse", "million", "labels"])
    parser.add_argument("--spread", type=float, default=0.5, help="of the clusters' centres")
    options = parser.parse_args()
    if options.shape == "labels":
        more_labels()
        return
    is_million = options.shape == "million"
    if options.shape == "sparse":
        data = load_dataset(*sparse_table(15_000))
    else:
        data = load_dataset(*dense_table(1_000_000 if is_million else 200_000, options.spread))
    with scratch_store():
        started = time.perf_counter()
        result = tune(data, 50, search="approximate") if is_million else tune(data)
        seconds = time.perf_counter() - started
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{data}\n{result.best_params}\ntest micro-F1 {result.test['micro_f1']:.3f}")
        trials = result.trials["seconds"]
        print(f"{seconds:.0f} s, of which the finalists {trials[:2].sum():.0f} s", end=", ")
        print(f"the other trials {trials[2:].sum():.0f} s; peak {gigabytes:.1f} GB", flush=True)
        if is_million:
            print(f"one row over HTTP: {one_row(result, data.X_test[:300]):.1f} ms")
            print(f"recall@10: logged {result.model.neighbor_recall_:.3f}", end=", ")
            print(f"on test rows {recall_on_test_rows(result.model, data.X_test[:2_000]):.3f}")


if __name__ == "__main__":
    main()
