"""One Dask worker against two, each with one thread, and the work and bytes behind that.

python -m experiments.cluster moderate    10,000 × 128 rows: every trial is cross-validated
python -m experiments.cluster large       150,000 × 128 rows: screening, then two finalists
"""

import argparse
import time

import psutil
from distributed import Client, LocalCluster, get_task_stream

from experiments.scratch import dense_table, scratch_store
from mlknn_mlflow import load_dataset, tune

ROWS = {"moderate": 10_000, "large": 150_000}


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def search_on(n_workers, data, trials):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        tune(load_dataset(*dense_table(500)), 20, client=client, model_name="warm-up")
        before = loopback_bytes()
        with get_task_stream(client) as stream:
            started = time.perf_counter()
            result = tune(data, trials, client=client, model_name=f"on-{n_workers}")
            seconds = time.perf_counter() - started
        moved = loopback_bytes() - before
    spans = [span for task in stream.data for span in task["startstops"]]
    work = [span["stop"] - span["start"] for span in spans if span["action"] == "compute"]
    full = result.trials["seconds"][[not trial.sample for trial in result.ranked]]
    print(
        f"{n_workers} worker(s): {seconds:.1f} s. {len(work)} tasks took {sum(work):.1f} s, the "
        f"longest {max(work):.1f} s, the cross-validated trials {full.sum():.1f} s; "
        f"{moved / 1e6:.0f} MB crossed the network.",
        flush=True,
    )
    return result, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=ROWS)
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    data = load_dataset(*dense_table(ROWS[options.size]))
    with scratch_store():
        (one, slow), (two, fast) = (search_on(count, data, options.trials) for count in (1, 2))
    assert one.trials.drop(columns="seconds").equals(two.trials.drop(columns="seconds"))
    print(f"Two workers are {slow / fast:.2f}× as fast as one, with the same trials and scores.")


if __name__ == "__main__":
    main()
