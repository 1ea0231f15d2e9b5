"""Time and peak memory of a search on large made-up tables.

python -m experiments.growth dense      200,000 × 128 clustered rows, 100 labels
python -m experiments.growth sparse     15,000 × 5,000 word counts, 1,000 labels
python -m experiments.growth million    1,000,000 such dense rows, 50 trials, approximate search
"""

import argparse
import resource
import statistics
import time
from pathlib import Path

import mlflow
import requests

from experiments.endpoint_load import ask, serving
from experiments.scratch import dense_table, scratch_store, sparse_table
from mlknn_mlflow import MLkNNClassifier, load_dataset, tune


def recall_on_test_rows(model, rows):
    """A second opinion beside the model's own figure, from its stored rows and the exact search."""
    state = model.export_state()
    state["params"] |= {"k": 10, "postprocessor": "half"}
    found = MLkNNClassifier.from_state(state).kneighbors(rows).indices
    state["scorer"]["index"] = {"approximation": None}
    truth = MLkNNClassifier.from_state(state).kneighbors(rows).indices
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=["dense", "sparse", "million"])
    parser.add_argument("--spread", type=float, default=0.5, help="of the clusters' centres")
    options = parser.parse_args()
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
